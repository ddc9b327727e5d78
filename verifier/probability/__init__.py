"""Distributions of inputs and of close pairs, and the statistics that turn samples into bounds on a probability."""
