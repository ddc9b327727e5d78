"""Makes certificates. It keeps only the pieces that the checker's own bounds settle, so none is wasted on it."""
