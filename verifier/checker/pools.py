"""The checker's lines for max pooling. For any weights w, max(z) is w . z plus the largest *lead* z[i] - w . z."""

import numpy as np
from scipy import sparse

from frontends.ir import Array, Maximum
from verifier.checker.lines import Forms

_STEPS = 128  # a power of two, so that the weights, their sums and their differences are exact


def balanced(draws: Array, reach: float) -> Array:
    """Returns weights that sum to 1 and keep the leads low, if each goes `reach` deviations above its mean.

    `draws` has typical values with shape (window, member, draw). Each step votes for the member with the highest lead.
    """
    means = draws.mean(axis=2)
    centred = draws - means[:, :, None]
    products = centred @ centred.mT / draws.shape[2]
    votes, windows = np.zeros(means.shape), np.arange(len(draws))
    votes[windows, means.argmax(axis=1)] = 1
    for count in range(1, _STEPS):
        with_mix = np.vecdot(products, votes[:, None]) / count
        variances = products.diagonal(axis1=1, axis2=2) - 2 * with_mix
        variances += np.vecdot(with_mix, votes)[:, None] / count
        votes[windows, (means + reach * np.sqrt(variances.clip(min=0))).argmax(axis=1)] += 1
    return votes / _STEPS


def mixes(node: Maximum, weights: Array) -> Forms:
    """Returns w . z for each window, as forms of the members. No two windows may share a member."""
    windows = np.arange(node.size).repeat(node.groups.shape[1])
    forms = sparse.csr_array((weights.ravel(), (windows, node.groups.ravel())), (node.size, node.groups.size))
    forms.eliminate_zeros()
    return forms


def leads(node: Maximum, weights: Array) -> Forms:
    """Returns each member's lead, window after window."""
    own = sparse.eye_array(node.groups.size, format="csr")[node.groups.ravel()]
    return own - mixes(node, weights)[np.arange(node.size).repeat(node.groups.shape[1])]
