"""Where a network's inputs come from, and the law of their close pairs."""

from verifier.distributions.data import Data
from verifier.distributions.law import Distribution
from verifier.distributions.normal import Normal
from verifier.distributions.uniform import Uniform

__all__ = ["Data", "Distribution", "Normal", "Uniform"]
