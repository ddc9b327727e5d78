"""Stores the history of test runs in SQLite or PostgreSQL."""
