"""Runs many verification jobs, each in a process of its own, on this machine or on a Dask cluster.

A job is a request of `verifier.api`. This package reads, schedules and journals jobs, and analyses nothing itself.
"""
