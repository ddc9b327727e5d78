"""Classifiers of table rows."""
