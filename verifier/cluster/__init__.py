"""Runs work on a Dask cluster. Dask is optional, and is imported only when a scheduler's address is given."""
