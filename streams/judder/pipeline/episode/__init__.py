"""Stage 7: tracks the alarm episode of each machine, and applies events."""
