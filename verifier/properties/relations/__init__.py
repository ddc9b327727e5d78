"""Properties that compare the copies of a product network on one input: equivalence and fairness."""
