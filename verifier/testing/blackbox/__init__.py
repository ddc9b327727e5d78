"""Testing a model through its answers alone. Nothing here knows the store or the command line."""
