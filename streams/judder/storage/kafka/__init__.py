"""Kafka clients, and readers and writers of Judder's topics."""
