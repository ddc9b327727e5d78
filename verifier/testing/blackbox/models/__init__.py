"""Reaching a model: requests, replies, secrets, and patience with failures."""
