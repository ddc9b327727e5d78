"""Monotonicity: raising one of some inputs never moves an output the wrong way."""
