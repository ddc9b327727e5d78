"""Testers for classifiers of table rows."""
