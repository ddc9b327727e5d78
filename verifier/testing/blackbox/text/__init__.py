"""Testers for classifiers of texts."""
