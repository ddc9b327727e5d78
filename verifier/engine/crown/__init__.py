"""Linear bounds by back-substitution: CROWN, with optimised slopes (alpha) and split multipliers (beta)."""
