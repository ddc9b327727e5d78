"""Measures the verifier beside its alternatives, and writes docs/performance.md. Not installed."""
