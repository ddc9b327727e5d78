"""Example subjects with runs, for a first look."""
