"""Benchmarks: of a call, of a command, and of everything that a user runs."""
