"""The history of tests, in SQLite or PostgreSQL."""
