"""The search that bounds p, the probability that a property is violated, ever more tightly until it can decide.

`slopes` handles Lipschitz bounds, and `targets` handles sets of outputs that must not be reached.
"""
