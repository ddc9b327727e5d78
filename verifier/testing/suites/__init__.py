"""Suites: from a file to a stored collection, and what is done with stored ones."""
