"""Many questions, each answered in a process of its own, here or on a cluster.

A job is a command line, so this folder drives `verifier.cli` and reads its flags. It holds no analysis.
"""
