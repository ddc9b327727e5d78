"""Whether kernels are being compiled. Asking does not load the compiler."""

import threading

COMPILING = threading.Event()
"""Set while this process compiles a kernel, or waits for another process that does. Loading one does not set it."""
