"""Many questions, each answered in a process of its own, here or on a cluster.

A job is a request of `verifier.api`. This folder reads jobs, keeps their answers and spreads them. It has no analysis.
"""
