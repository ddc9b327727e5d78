"""Numba kernels for the hot paths, and what prepares a graph for them. Import them late: the compiler loads slowly."""
