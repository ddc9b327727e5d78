"""Analyses in rational arithmetic, which decide the ties that rounding leaves open."""
