"""Checks certificates independently of the search, taking only their question on trust (docs/certificates.md)."""
