"""Label robustness: close inputs get the same label."""
