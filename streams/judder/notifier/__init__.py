"""``judder notify``: decides which notices are due, formats them, and sends them with Apprise."""
