"""Black-box testing: it tests a model through its predictions alone, and stores the results."""
