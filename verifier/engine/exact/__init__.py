"""Analyses in rational arithmetic, which decide the borderline cases that floating-point bounds cannot."""
