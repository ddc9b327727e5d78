"""Third-party testers, from packages and HTTP services. Both follow the JSON contract in docs/testers.md."""
