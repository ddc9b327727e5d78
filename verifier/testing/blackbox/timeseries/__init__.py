"""Testers for time-series forecasters."""
