"""Pairs whose outputs are over k times as far apart as their inputs: the product network and its interpreters."""
