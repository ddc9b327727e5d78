"""How much of a network some inputs exercise: triplet coverage, and the criteria that it is compared with."""
