"""Fetches the parser, WordNet and the neural models, and runs them without torch."""
