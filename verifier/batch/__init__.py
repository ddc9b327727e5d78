"""Many questions, each answered in a process of its own, here or on a cluster."""
