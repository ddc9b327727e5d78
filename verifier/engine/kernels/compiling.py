"""A flag that says whether Numba is compiling a kernel. It has its own module, so reading it does not import Numba."""

import threading

COMPILING = threading.Event()
"""Set while this process compiles a kernel, or waits for another process that does. Loading one does not set it."""
