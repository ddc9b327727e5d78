"""Stopping at any stage gives an answer that is valid, if coarse."""

import threading

import numpy as np
import pytest

import verifier
from domains.interval import Interval
from tests.models import chain, ramp, random_model
from verifier.probability.distributions import bell
from verifier.search.regions import _merged


def cancelling_sampler(calls):
    """A sampler that sets the event on its call of that number, and the list of its calls."""
    cancel, made = threading.Event(), []

    def draw(count, rng):
        made.append(count)
        if len(made) == calls:
            cancel.set()
        return rng.random((count, 1))

    return draw, cancel, made


@pytest.mark.parametrize("units", [None, "std"])
@pytest.mark.parametrize("calls", [1, 6])
def test_cancelling_ends_the_setting_up_of_a_law(calls, units):
    draw, cancel, made = cancelling_sampler(calls)
    question = {"eps": 0.1, "k": 1, "delta": 1e-9, "inputs": draw, "input_units": units}
    result = verifier.verify(ramp(0.5), **question, cancel=cancel, regions=True)
    assert (result.verdict, result.stopped, len(made)) == ("unknown", "interrupted", calls)
    assert (result.probability.lower, result.probability.upper) == (0, 1)
    assert [region.constants for region in result.regions] == [()]
    assert "being set up" in result.to_json()


def test_the_time_limit_ends_it_too():
    result = verifier.verify(
        ramp(0.5), eps=0.1, k=1, delta=1e-9, inputs=cancelling_sampler(0)[0], timeout=1e-9
    )
    assert (result.verdict, result.stopped) == ("unknown", "timeout")


def test_cancelling_reaches_a_worker_that_is_drawing_rare_pairs():
    cancel, late = threading.Event(), []

    def draw(count, rng):
        if threading.current_thread() is not threading.main_thread():
            late.append(count)
            cancel.set()
        return rng.random((count, 1))

    result = verifier.verify(ramp(0.5), eps=1e-6, k=3, delta=1e-4, inputs=draw, cancel=cancel, workers=1)
    assert (result.stopped, len(late)) == ("interrupted", 1)


def test_a_hopeless_normal_law_is_refused_without_drawing_whole_steps(monkeypatch):
    size, drawn, draw_between = 256, [], bell.draw_between
    monkeypatch.setattr(
        bell, "draw_between", lambda *given: drawn.append(len(given[0])) or draw_between(*given)
    )
    factor = np.random.default_rng(0).normal(size=(size, size)) * 0.9 ** np.arange(size)
    inputs = verifier.Normal(0, cov=factor @ factor.T + 1e-4 * np.eye(size))
    with pytest.raises(verifier.InputError, match="too rare"):
        verifier.verify(chain((np.ones((1, size)), [0.0])), eps=0.1, k=1, delta=0.1, inputs=inputs)
    assert sum(drawn) < 2**23 / 3


@pytest.mark.parametrize(("count", "most"), [(5, 8), (9, 8), (1000, 37), (1000, 1)])
def test_merged_boxes_are_few_and_hold_the_others(count, most):
    lower = np.random.default_rng(0).normal(size=(count, 3))
    upper = lower + 0.1
    lower[0], upper[:2] = -np.inf, np.inf
    merged = list(_merged(Interval(lower, upper), most))
    assert len(merged) == min(count, most)
    assert np.any([((box.lower <= lower) & (upper <= box.upper)).all(axis=1) for box in merged], axis=0).all()


def test_regions_are_not_refined_once_the_search_is_cancelled():
    cancel = threading.Event()
    cancel.set()
    model = random_model(np.random.default_rng(0), [2, 32, 1], "Tanh")
    result = verifier.verify(model, eps=0.1, k=1, delta=0.01, cancel=cancel, regions=True)
    assert (len(result.regions), result.work.cells) == (1, 0)
