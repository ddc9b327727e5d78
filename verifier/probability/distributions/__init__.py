"""Distributions of a network's input x, and the distributions of pairs (x, x') within distance delta built on them."""

from verifier.probability.distributions.convert import as_distribution
from verifier.probability.distributions.data import Data
from verifier.probability.distributions.fitting import fit
from verifier.probability.distributions.independent import Independent
from verifier.probability.distributions.law import Distribution
from verifier.probability.distributions.mixture import Mixture
from verifier.probability.distributions.normal import Normal
from verifier.probability.distributions.sampler import Sampler
from verifier.probability.distributions.source import with_source
from verifier.probability.distributions.toml_file import read_distribution
from verifier.probability.distributions.uniform import Uniform

__all__ = [
    "Data",
    "Distribution",
    "Independent",
    "Mixture",
    "Normal",
    "Sampler",
    "Uniform",
    "as_distribution",
    "fit",
    "read_distribution",
    "with_source",
]
