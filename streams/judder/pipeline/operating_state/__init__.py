"""Stage 2: decides whether a record shows running, a standstill or a sensor fault."""
