"""Describes where a violated property fails, and collects its counterexamples. Neither affects the verdict."""

from collections import Counter
from contextlib import suppress

import numpy as np

from domains.distinct import distinct_rows
from domains.rounding import Array
from frontends.network import Network
from frontends.stopping import MOMENT, StoppedError, checkpoint, overtime
from verifier.engine.gradients import Smoothed
from verifier.results import Counterexample, Counterexamples, Failures, LabelChange, Share
from verifier.search.hotspots import FEWEST, hotspots
from verifier.search.question import Question
from verifier.search.state import SLICE_SECONDS, State
from verifier.search.targets.reading import UNKNOWN
from verifier.search.violations import Sample

_ENOUGH = 200
_SECONDS, _SECONDS_IF_ASKED = 0.15, 5.0
_ORDINARY, _EXAMINED = 4096, 128
_MOST_LISTED, _LEAST_SHARE = 5, 0.03
_MOST_NUDGED = 64  # inputs, for finite differences on a model that is outside the IR


def sample_more(state: State) -> None:
    """Sample a little more after the verdict, if that is likely to give enough violations to report or diagnose."""
    sampler, asked = state.sampler, state.settings.counterexamples
    wanted = min(max(asked, _ENOUGH * state.settings.diagnose), state.violations.capacity)
    seconds = _SECONDS_IF_ASKED if asked else _SECONDS
    limit, sampler.sweep = sampler.spent + seconds, None
    with suppress(StoppedError):
        while len(state.violations) < wanted and sampler.spent < limit and not state.violations.is_complete:
            likely = (sampler.violations + (sampler.spent < seconds / 10)) * limit / max(sampler.spent, 1e-9)
            if likely < (sampler.violations + 1 if asked else max(FEWEST, 1.5 * sampler.violations)):
                return
            sampler.sample(state.partition.strata, min(seconds / 8, SLICE_SECONDS))


def diagnosis(state: State, best: Counterexample | None) -> Failures | None:
    """Describe where the property fails, or return None if the time limit or Ctrl-C cuts that short."""
    with suppress(StoppedError), overtime(MOMENT):
        return _diagnosis(state, best)
    return None


def _diagnosis(state: State, best: Counterexample | None) -> Failures:
    question, law = state.question, state.question.law
    rng = np.random.default_rng([state.settings.seed, 5])
    sample, distinct = _fair_sample(state, rng)
    around_rows = law.around_rows and law.parts > 1 and bool(distinct)
    ordinary = np.zeros((0, len(question.units)))
    if not question.is_about_pairs or (not law.around_rows and distinct >= FEWEST):
        with suppress(StoppedError):
            pairs = law.draw_anywhere(max(256, min(_ORDINARY, (1 << 20) // len(question.units))), rng)
            ordinary = (pairs.x / 2 + pairs.x_prime / 2)[pairs.accepted]
    few = sample.take(slice(int(np.clip(_SECONDS / 16 / state.check.pair_seconds, 4, _EXAMINED))))
    with np.errstate(all="ignore"):
        outputs, inputs = question.drivers(few.x, few.x_prime) or _drivers(question, few, ordinary)
    labels = question.labels(sample.x, sample.x_prime)
    if labels is not None and best is not None and not distinct:
        # If the counterexample is rounded, its floats have other labels.
        labels = np.array([[best.label, best.label_prime]])
    known = [] if labels is None else labels.tolist()
    changes = Counter(tuple(pair) for pair in known if None not in pair and UNKNOWN not in pair)
    common = changes.most_common(_MOST_LISTED)
    return Failures(
        sampled=max(distinct, 1),
        hotspots=hotspots(sample.x / 2 + sample.x_prime / 2, ordinary) if distinct >= FEWEST else (),
        rows=_largest(np.bincount(sample.part)) if around_rows else (),
        outputs=_largest(outputs),
        inputs=_largest(inputs),
        labels=tuple(LabelChange(first, second, count / len(sample.x)) for (first, second), count in common),
    )


def counterexample_arrays(state: State, best: Counterexample | None) -> Counterexamples:
    """Return counterexamples as arrays: `best` first, then sampled ones as time allows. All violate in float64."""
    question, none = state.question, np.zeros((0, len(state.question.units)))
    first = none, none
    if best is not None and not state.witnesses.is_rounded:
        first = np.array([best.x]), np.array([best.x_prime if question.is_about_pairs else best.x])
    drawn = [source.sample()[:2] for source in (state.violations, state.weighed_violations) if best]
    x, x_prime = map(np.concatenate, zip(first, *drawn, strict=True))
    fresh = np.sort(distinct_rows(np.hstack([x, x_prime]))[0])[: state.settings.counterexamples]
    with overtime():
        blocks = [_arrays_of(question, x[fresh[:1]], x_prime[fresh[:1]])]
    size = max(1, int(_SECONDS / state.check.pair_seconds))
    with suppress(StoppedError), overtime(MOMENT):
        for block in (fresh[start : start + size] for start in range(1, len(fresh), size)):
            checkpoint()
            blocks.append(_arrays_of(question, x[block], x_prime[block]))
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _arrays_of(question: Question, x: Array, x_prime: Array) -> dict[str, Array]:
    arrays = question.arrays(x, x_prime)
    return arrays | {
        name: _shaped(question.network, arrays[name]) for name in arrays.keys() & {"x", "x_prime"}
    }


def _shaped(network: Network, rows: Array) -> Array:
    shape = network.inputs[0].shape if len(network.inputs) == 1 else (network.input_size,)
    return rows.reshape(len(rows), *(shape[1:] if len(shape) > 1 and shape[0] == 1 else shape))


def _fair_sample(state: State, rng: np.random.Generator) -> tuple[Sample, int]:
    """Return an unweighted sample of violations and its effective size, or (the counterexample, 0) if none is drawn."""
    sample = state.violations.sample()
    if len(sample.x) < FEWEST and len(state.weighed_violations) > len(sample.x):
        sample = state.weighed_violations.sample()
        weights = np.exp(sample.log_weight - sample.log_weight.max())
        count = max(1, int(weights.sum() ** 2 / (weights @ weights)))
        return sample.take(rng.choice(len(weights), count, p=weights / weights.sum())), count
    if len(sample.x):
        return sample, len(sample.x)
    x, x_prime = state.witnesses.pair
    return Sample.of(x[None], x_prime[None], None), 0


def _drivers(question: Question, sample: Sample, ordinary: Array) -> tuple[Array, Array]:
    """Attribute each violation in `sample` to the outputs and to the inputs. Return the two arrays of summed shares.

    An input's share is proportional to gradient times (x' - x). If the property is about single inputs and not pairs,
    the input's standard deviation in `ordinary`, a sample of all inputs, takes the place of x' - x.
    """
    x, x_prime = sample[:2]
    weights = question.violation_weights(x, x_prime)
    if question.is_about_pairs:
        steps, moved = x_prime - x, question.evaluate(x_prime) - question.evaluate(x)
    else:
        steps, moved = np.broadcast_to(ordinary.std(axis=0) if len(ordinary) else 1.0, x.shape), np.ones(1)
    if question.graph is not None:
        network = Smoothed(question.graph, np.zeros(x.shape[1]))
        pulls = sum(network(x + share * (x_prime - x)).gradient(weights) for share in (0.25, 0.75)) * steps
    elif x.shape[1] <= _MOST_NUDGED:
        nudged = (x[:, None] + steps[:, None] * np.eye(x.shape[1])).reshape(-1, x.shape[1])
        changes = question.evaluate(nudged).reshape(*x.shape, -1) - question.evaluate(x)[:, None]
        pulls = np.einsum("pio,po->pi", changes, weights)
    else:
        pulls = np.zeros(x.shape)
    outputs, inputs = (
        np.abs(parts) / np.abs(parts).sum(axis=1, keepdims=True) for parts in (weights * moved, pulls)
    )
    return np.nansum(outputs, axis=0), np.nansum(inputs, axis=0)


def _largest(amounts: Array) -> tuple[Share, ...]:
    """Return the few largest amounts as fractions of the total, leaving out any that are tiny beside the largest."""
    shares = amounts / (amounts.sum() or 1)
    places = np.argsort(-shares, kind="stable")[:_MOST_LISTED]
    least = _LEAST_SHARE * shares.max(initial=0)
    return tuple(Share(int(place), float(shares[place])) for place in places if shares[place] > least)
