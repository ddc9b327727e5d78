"""Rare events in high dimension: half-spaces as strata, a gradient search, and learned proposals."""
