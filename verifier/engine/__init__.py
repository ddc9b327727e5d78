"""Evaluation, gradients, bound propagation, branch and bound, and exact analyses, independent of any property."""
