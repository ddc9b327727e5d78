"""The linear relaxation of a product of two tensors on a batch of boxes, by McCormick's planes (1976).

Let a = p + s and b = q + t, with |s| <= r and |t| <= u. Then a b = a q + p b - p q + s t, and for any *tilt* m from -1
to 1, the remainder s t lies between m (u s + r t) - r u and m (u s - r t) + r u. The tilts -1 and 1 give McCormick's
planes. All tilts leave the same gap at the centre, and the tilt 0 needs nothing but matrix products.
"""

from dataclasses import replace

import numpy as np

from domains.interval import Interval
from domains.rounding import TINY, Array
from frontends.ir import Product
from verifier.engine.crown.forms import Forms


def term_sizes(node: Product, p: Array, r: Array, q: Array, u: Array) -> Array:
    """Bound the terms that replace each entry of a product, at any tilt. Rounding errors are proportional to this."""
    return 8 * node(np.abs(p) + r + TINY, np.abs(q) + u + TINY)


class ProductRelaxation:
    def __init__(self, node: Product, left: Interval, right: Interval) -> None:
        self.node, self.left, self.right = node, left.centred(), right.centred()
        (p, r), (q, u) = self.left, self.right
        self._middle, self.gaps = node(p, q), node(r, u)
        self.nonlinear_count: Array = (self.gaps > 0).sum(axis=1)
        self.sizes = term_sizes(node, p, r, q, u)

    def substituted(self, forms: Forms) -> tuple[list[Forms], Array]:
        """Bound linear functions of the product from below by functions of its two factors, plus constants."""
        node, p, q = self.node, self.left[0], self.right[0]
        if node.rows == node.inner == node.columns == 1:
            parts = [replace(forms, coefficients=forms.coefficients * forms.aligned(each)) for each in (q, p)]
        else:
            forms = forms.dense()
            weights = forms.coefficients
            p, q = (forms.aligned(each) for each in (p, q))
            parts = [
                Forms(each, forms.boxes) for each in (node.to_left(weights, q), node.to_right(weights, p))
            ]
        return parts, -forms.dot(self._middle) - forms.dot(self.gaps, absolute=True)
