"""Methods for rare violations with many inputs: sampling in half-spaces, gradient ascent, and learned proposals."""
