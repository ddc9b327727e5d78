"""Inputs whose outputs reach a set: an unsafe one of a specification, or that of another label."""
