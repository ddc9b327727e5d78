"""Describes results in plain words, for both the command line and the reports."""
