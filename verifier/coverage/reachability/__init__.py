"""Proves that missing on/off combinations of neurons are unreachable in an input box, or finds inputs for them."""
