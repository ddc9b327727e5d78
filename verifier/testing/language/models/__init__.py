"""The parser, WordNet and the neural models: getting them, and running them without torch."""
