"""New inputs near given ones, which raise triplet coverage and make models go wrong."""
