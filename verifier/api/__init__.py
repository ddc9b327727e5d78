"""Typed requests in, results out. Python, the command line, batches and suites all ask their questions here."""
