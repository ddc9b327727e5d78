"""Makes certificates. It partitions the inputs using the checker's own bounds, so the checker can confirm each box."""
