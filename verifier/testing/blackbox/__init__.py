"""The testers and the model clients. Nothing here knows the store or the command line."""
