"""Runs: their table, their store, and reading and joining predictions."""
