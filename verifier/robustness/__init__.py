"""Probabilistic robustness: the product network, its interpreters, and the search that joins them."""
