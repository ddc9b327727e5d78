"""The anytime search that bounds p, the probability of a violation.

`slopes` handles Lipschitz bounds, and `targets` handles sets of outputs that must not be reached.
"""
