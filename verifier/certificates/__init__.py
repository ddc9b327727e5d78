"""Makes certificates. Their partitions are built with the checker's own bounds, so that it can confirm each piece."""
