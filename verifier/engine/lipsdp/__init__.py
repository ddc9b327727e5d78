"""Bounds a network's slope on a whole box by a semidefinite program (LipSDP, Fazlyab and others, 2019)."""
