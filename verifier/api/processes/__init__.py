"""Runs commands in processes of their own, so that a crash, a hang or a memory limit costs one answer alone."""
