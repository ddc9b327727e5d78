"""Where a network's inputs come from, and the law of their close pairs."""

from verifier.distributions.convert import as_distribution
from verifier.distributions.data import Data
from verifier.distributions.fitting import fit
from verifier.distributions.independent import Independent
from verifier.distributions.law import Distribution
from verifier.distributions.mixture import Mixture
from verifier.distributions.normal import Normal
from verifier.distributions.sampler import Sampler
from verifier.distributions.source import with_source
from verifier.distributions.toml_file import read_distribution
from verifier.distributions.uniform import Uniform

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
