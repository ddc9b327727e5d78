"""Abstract domains: intervals, zonotopes, polyhedra and their powerset. They know no network, and are not public."""
