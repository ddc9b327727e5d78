"""The anytime search that bounds the probability of a violation. `slopes` and `targets` handle the two kinds."""
