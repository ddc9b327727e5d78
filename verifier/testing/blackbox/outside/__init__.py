"""Testers from packages and HTTP services. Both follow one contract in plain JSON values: docs/testers.md."""
