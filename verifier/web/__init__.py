"""The web interface and its REST API, over the same suites and store as the commands."""
