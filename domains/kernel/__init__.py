"""The compiled hot paths. Importing this package loads the compiler."""

from domains.kernel.bounds import Kernel
from domains.kernel.vertices import Folds, Steep, listable_cases, steep_regions

__all__ = ["Folds", "Kernel", "Steep", "listable_cases", "steep_regions"]
