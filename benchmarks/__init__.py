"""Benchmarks of speed, memory and accuracy. They may import `tests.support`, but no test."""
