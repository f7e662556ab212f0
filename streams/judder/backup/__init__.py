"""Backing up and restoring a site, and migrating it to a new prefix."""
