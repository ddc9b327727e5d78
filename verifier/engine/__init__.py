"""Evaluation, gradients, bound propagation, branch and bound, and the exact analyses. It knows no property."""
