"""Model clients: requests, replies, secrets and retries."""
