"""Reads and runs suite files, and compares, exports and replays their stored results."""
