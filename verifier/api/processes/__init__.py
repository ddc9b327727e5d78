"""Runs commands in subprocesses, so that a crash, a hang or a memory limit loses only one answer."""
