"""Safety specifications, as VNN-LIB states them: no input of a region has its outputs in an unsafe set."""
