"""``judder compare``: finds the significant differences between two short recordings."""
