"""A plain simulator of the ways in which a runtime may execute an ONNX model, written without the IR.

Each run draws an order and a tree for every sum, and whether to fuse multiply-adds, to flush subnormal numbers, to keep
a float16 model's sums in float32, and to fold a BatchNormalization or Mul into the weights before it. A
LayerNormalization takes one of three formulas for the variance.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

FORMULAS = ("centred", "squares", "welford")


class Execution:
    """One random runtime. Values are held in float64, and rounded after each operation."""

    def __init__(self, model, dtype, rng, formula=None):
        self.model, self.dtype, self.rng = model, dtype, rng
        self.fuses, self.flushes, self.is_wide, self.folds = rng.random(4) < 0.5
        self.formula = formula

    def __call__(self, x):
        graph = self.model.graph
        values = {each.name: numpy_helper.to_array(each).astype(float) for each in graph.initializer}
        values["x"], sums = self.rounded(x), {}
        with np.errstate(all="ignore"):
            for node in graph.node:
                operands, name = [values[each] for each in node.input], node.output[0]
                options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
                if node.op_type in _TERMS:
                    sums[name] = _TERMS[node.op_type](*operands)
                elif self.folds and node.input[0] in sums and node.op_type in ("BatchNormalization", "Mul"):
                    sums[name] = self._folded(*sums[node.input[0]], *self._line(node.op_type, *operands))
                elif self.folds and node.op_type == "Add" and node.input[0] in sums:
                    sums[name] = _with_term(*sums[node.input[0]], operands[1])
                exact = (
                    self.total(*sums[name]) if name in sums else self._plain(node.op_type, operands, options)
                )
                values[name] = self.rounded(exact)
        return values["y"].ravel()

    def rounded(self, value, dtype=None):
        near = np.asarray(value).astype(dtype or self.dtype)
        return np.where(self.flushes & (np.abs(near) < np.finfo(near.dtype).tiny), 0.0, near.astype(float))

    def total(self, left, right):
        """Sum the products along the last axis."""
        dtype, rng = np.float32 if self.is_wide else self.dtype, self.rng
        products = self.rounded(left) * self.rounded(right)  # exact in float64
        keys = [rng.random(products.shape), np.abs(products), -np.abs(products), products][rng.integers(4)]
        terms = list(np.moveaxis(np.take_along_axis(products, keys.argsort(axis=-1), axis=-1), -1, 0))
        terms = terms if self.fuses else [self.rounded(term, dtype) for term in terms]
        is_tree = rng.random() < 0.5
        while len(terms) > 1:
            place = rng.integers(len(terms) - 1) * is_tree
            terms[place : place + 2] = [
                self.rounded(self.rounded(terms[place], dtype) + terms[place + 1], dtype)
            ]
        return terms[0]

    def _line(self, operator, x, *constants):
        """Return the rounded factor and offset of a Mul or a BatchNormalization."""
        if operator == "Mul":
            return constants[0], np.zeros(())
        scale, bias, mean, variance = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in constants)
        factor = self.rounded(scale / self.rounded(np.sqrt(self.rounded(variance + self.rounded(1e-5)))))
        return factor, self.rounded(bias - self.rounded(mean * factor))

    def _folded(self, left, right, factor, offset):
        return _with_term(left, self.rounded(right * factor[..., None]), offset)

    def _layer_normalization(self, x, scale, bias):
        """The statistics of the one row are in float32, whatever the model's type."""
        wide = Execution(self.model, "float32", self.rng)
        near, count, formula = wide.rounded, x.size, self.formula or self.rng.choice(FORMULAS)
        mean = near(wide.total(x, np.ones(x.shape)) / count)
        if formula == "centred":
            variance = near(wide.total(near(x - mean), near(x - mean)) / count)
        elif formula == "squares":
            variance = near(near(wide.total(x, x) / count) - near(mean * mean))
        else:
            mean = total = 0.0
            for seen, entry in enumerate(self.rng.permutation(x.ravel()), 1):
                step = near(entry - mean)
                mean = near(mean + near(step / seen))
                total = near(total + near(step * near(entry - mean)))
            variance = near(total / count)
        deviation = near(np.sqrt(near(variance + near(1e-5))))
        if self.folds:
            factor = near(near(1 / deviation) * scale)
            return near(x * factor) + near(bias - near(mean * factor))
        return near(near(near(x - mean) / deviation) * scale) + bias

    def _plain(self, operator, operands, options):
        x = operands[0]
        if operator == "BatchNormalization":
            factor, offset = self._line(operator, *operands)
            return self.rounded(x * factor) + offset
        if operator == "LayerNormalization":
            return self._layer_normalization(*operands)
        if operator == "HardSwish":
            return x * np.clip(self.rounded(self.rounded(x * self.rounded(1 / 6)) + 0.5), 0, 1)
        if operator == "Div" and self.folds:
            return x * self.rounded(1 / operands[1])
        if operator == "LeakyRelu":
            return np.where(x < 0, x * self.rounded(options["alpha"]), x)
        if operator == "Softmax":
            powers = self.rounded(np.exp(self.rounded(x - x.max())))
            return powers / self.rounded(self.total(powers, np.ones(powers.shape)))
        return _PLAIN[operator](*operands)


def _with_term(left, right, term):
    left, right = np.broadcast_arrays(left, right)
    last = np.broadcast_to(term, left.shape[:-1])[..., None]
    return np.concatenate([left, np.ones(last.shape)], axis=-1), np.concatenate([right, last], axis=-1)


def _conv(x, weights, bias):
    windows = sliding_window_view(x[0], weights.shape[1:])[0]
    left, right = windows.reshape(1, 1, *windows.shape[:2], -1), weights.reshape(1, len(weights), 1, 1, -1)
    return _with_term(left, right, bias[:, None, None])


_TERMS = {
    "MatMul": lambda x, weights: np.broadcast_arrays(x[:, None], weights.T[None]),
    "Gemm": lambda x, weights, bias: _with_term(x[:, None], weights.T[None], bias),
    "Conv": _conv,
}

_PLAIN = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Abs": np.abs,
    "Max": np.maximum,
    "Tanh": np.tanh,
    "Clip": np.clip,
    "Sin": np.sin,
    "Floor": np.floor,
    "Greater": np.greater,
    "Where": np.where,
    "Transpose": np.transpose,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Flatten": lambda x: x.reshape(1, -1),
    "GlobalMaxPool": lambda x: x.max(axis=(2, 3), keepdims=True),
}
