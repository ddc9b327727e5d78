"""Sets of numbers: intervals, zonotopes, polyhedra and their powerset. Knows no network. Not public."""
