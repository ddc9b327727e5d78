"""The properties that can be verified. Each is a graph, a distribution of inputs or pairs, and a condition.

Each property subclasses `SlopeQuestion`, for a bound on the slope, or `Reach`, for a set of outputs that must not be
reached. The search uses only these two base classes, and has no code for any particular property.
"""
