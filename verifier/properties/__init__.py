"""The properties. Each is a graph, a distribution of inputs or pairs, and a condition on the outputs.

A property subclasses the question for its kind of condition: `SlopeQuestion` for a bound on a slope, or `Reach` for a
set of outputs that must not be reached. The search knows those two kinds, and no property.
"""
