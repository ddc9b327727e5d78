"""Numba kernels for the hot loops. Import them only when they are needed, because Numba is slow to load."""
