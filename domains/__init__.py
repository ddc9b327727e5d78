"""Abstract domains, independent of any network: intervals, zonotopes, polyhedra and their powerset. Not public."""
