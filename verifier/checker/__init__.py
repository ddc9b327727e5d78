"""Checks certificates, trusting only the question, and shares no analysis with the search (docs/certificates.md)."""
