"""Stage 8: builds rows and statuses, and selects windows for the archive."""
