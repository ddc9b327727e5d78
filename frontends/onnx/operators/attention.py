"""Attention and rotary position embeddings, with masks and positions that do not depend on the input."""

from functools import partial

import numpy as np

from frontends.ir import Array, Scale
from frontends.onnx.algebra import divide, matrix_product, multiply, smooth, transposed
from frontends.onnx.limits import UnsupportedError
from frontends.onnx.operators.arithmetic import add, subtract, times
from frontends.onnx.operators.softmax import softmax_rows
from frontends.onnx.operators.table import operator
from frontends.onnx.tensors import Tensor, Variable, assemble, builder_of, constant, lift, move


@operator("Attention")
def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,  # the real function has none
) -> list[Tensor]:
    builder, is_packed = builder_of(queries, keys, values, mask, past_keys, past_values), queries.ndim == 3
    queries, keys, values = (
        _heads(queries, q_num_heads),
        _heads(keys, kv_num_heads),
        _heads(values, kv_num_heads),
    )
    batch, heads, count, depth = queries.shape
    offset: Array = np.array(0)  # how many keys come before the first query's own
    if past_keys is not None and past_values is not None:
        after, offset = partial(np.concatenate, axis=2), np.array(past_keys.shape[2])
        keys, values = assemble([past_keys, keys], after), assemble([past_values, values], after)
    sources = np.arange(keys.shape[2])
    hidden = np.zeros(len(sources), bool)
    if lengths is not None:
        valid = constant(lengths, "length").reshape(-1, 1, 1, 1)
        hidden, offset = sources >= valid, valid - count
    ahead = sources - (offset + np.arange(count)[:, None])
    for distance, limit in ((ahead, 0 if is_causal else right_window_size), (-ahead, left_window_size)):
        hidden = hidden | ((distance > limit) & (limit >= 0))

    def shared(entries: Array) -> Array:
        return np.repeat(entries, heads // keys.shape[1], axis=1)

    left = queries if isinstance(keys, Variable) else lift(builder, queries)
    sums = matrix_product(left, move(keys, lambda entries: transposed(shared(entries))))
    raw = sums.entrywise(Scale, 1, 1, depth) if scale is None else multiply(sums, scale)
    capped = multiply(smooth(divide(raw, softcap), "tanh"), softcap) if softcap > 0 else raw
    scores = (capped if mask is None else add(capped, _bias(mask, len(sources)))).masking(hidden)
    shares = softmax_rows(scores, may_be_empty=True)
    mixed = matrix_product(shares, move(values, shared))
    result = mixed.view(mixed.places.swapaxes(1, 2).reshape(batch, count, -1)) if is_packed else mixed
    return [result, keys, values, [raw, capped, scores, shares][qk_matmul_output_mode]]


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Variable,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    places = _heads(x, num_heads)
    assert isinstance(places, Variable)
    turned = rotary_embedding_dim or places.shape[-1]
    halves = np.arange(turned).reshape(-1, 2).T if interleaved else np.arange(turned).reshape(2, -1)
    chosen = slice(None) if positions is None else constant(positions, "position")
    cos, sin = (move(table, lambda entries: entries[chosen][:, None]) for table in (cosines, sines))
    a, b = (x.view(places.places[..., half]) for half in halves)

    def arrange(parts: list[Array]) -> Array:
        whole = parts[0].copy()
        whole[..., halves[0]], whole[..., halves[1]] = parts[1:]
        return whole.swapaxes(1, 2).reshape(x.shape) if x.ndim == 3 else whole

    return assemble(
        [places, subtract(times(a, cos), times(b, sin)), add(times(a, sin), times(b, cos))], arrange
    )


def _heads(x: Tensor, count: int) -> Tensor:
    """Return a tensor with the axes (batch, head, position, feature). With three axes, its heads lie side by side."""
    return (
        x if x.ndim == 4 else move(x, lambda entries: entries.reshape(*x.shape[:2], count, -1).swapaxes(1, 2))
    )


def _bias(mask: Tensor, width: int) -> Tensor:
    """Return what a mask adds to the scores. One that is too short hides the last keys."""
    if mask.dtype.kind != "f":
        if mask.dtype.kind != "b":
            raise UnsupportedError("a mask of integers")
        mask = np.where(constant(mask, "mask"), 0.0, -np.inf)
    rest = np.full((*mask.shape[:-1], width - mask.shape[-1]), -np.inf)
    return assemble([mask, rest], partial(np.concatenate, axis=-1))
