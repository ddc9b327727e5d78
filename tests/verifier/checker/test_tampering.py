"""No edit makes the checker confirm what is false, and each refusal gives its reason."""

import json
import threading
from functools import cache

import numpy as np
import pytest
from onnx import numpy_helper
from scipy import stats

import verifier
from tests.models import chain, ramp, random_model, spike
from tests.verifier.checker.forging import asking, forged, nodes_of, set_nodes
from verifier import Independent, InputError, Uniform
from verifier.checker.pieces import BOUNDED, OPEN

UNIT = Uniform(0, 1)
LINE = chain(([[1.0, 1.0], [-1.0, -1.0]], [-0.7, 0.7]), "Relu", ([[1.0, -1.0]], [0.0]))  # slope 2 everywhere
SUBJECTS = {
    "cover": (spike([0.3, 0.6], 0.1, 1), {"eps": 0, "k": 2.5, "delta": 0.01}),  # slope 2
    "cases": (LINE, {"eps": 0, "k": 2, "delta": 0.01}),
    "cells": (spike([0.3, 0.6], 1e-3, 100), {"eps": 1e-5, "k": 1, "delta": 1e-4}),  # p is about 2e-6
    "witness": (ramp(0.9), {"eps": 0, "k": 1, "delta": 0.01}),
    "samples": (ramp(0.9), {"eps": 0.05, "k": 1, "delta": 1e-4}),  # p = 0.1
}


@cache
def made(name):
    model, question = SUBJECTS[name]
    return verifier.verify(model, inputs=UNIT, certificate=True, **question).certificate


def check(name, edit, **options):
    return verifier.check(forged(made(name), edit), SUBJECTS[name][0], **{"seed": 0, **options})


def with_nodes(change):
    return lambda document: set_nodes(document, change(nodes_of(document)))


def claiming(**changes):
    def edit(document):
        document["claims"][0].update(changes)
        document["verdict"] = document["claims"][0]["verdict"]

    return edit


def first_case(change):
    return lambda document: change(document["claims"][0]["cases"][0])


def without_multipliers(cases):
    for signs in cases:
        cases[signs] = {"empty": ["0"] * len(signs)}


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_new_seal_alone_changes_nothing(name):
    assert check(name, lambda _: None).outcome == "confirmed"


@pytest.mark.parametrize(
    ("name", "edit", "reason"),
    [
        ("cells", with_nodes(lambda nodes: nodes[:-1]), "do not cover the support"),
        ("cells", with_nodes(lambda nodes: [*nodes, BOUNDED]), "pieces overlap"),
        ("cells", with_nodes(lambda nodes: []), "do not cover the support"),
        ("cells", with_nodes(lambda nodes: [7, *nodes[1:]]), "neither an input nor"),
        ("cells", with_nodes(lambda nodes: [BOUNDED if n == OPEN else n for n in nodes]), "cannot be shown"),
        ("cells", asking(delta=0.2), "cannot be shown|do not show"),
        ("cover", asking(k=1.9), "cannot be shown|do not show"),
        ("cover", asking(input_units=[2, 2]), "cannot be shown|do not show"),
        ("cases", asking(k=np.nextafter(2, 0)), "do not show it to be safe"),
        ("cases", first_case(lambda cases: cases.popitem()), "do not cover it"),
        ("cases", first_case(lambda cases: cases.update({"+" * 9: {"linear": []}})), "overlap"),
        ("cases", first_case(without_multipliers), "do not show it to be safe"),
        ("cases", claiming(cases=[]), "has cases for 0 pieces"),
        ("witness", asking(k=2), "does not violate"),
        ("witness", asking(delta=1e-30), "not close"),
        ("witness", claiming(counterexample={"x": ["1"], "x_prime": ["201/200"]}), "cannot be drawn"),
        ("witness", claiming(counterexample={"x": ["1e9"], "x_prime": ["1"]}), "not a fraction"),
        ("witness", claiming(counterexample={"x": ["1" * 30_000], "x_prime": ["1"]}), "too long"),
        ("cover", asking(input_units=0.5), "malformed"),
        ("cover", asking(output_units={"shape": [1], "sha256": ""}), "malformed"),
        (
            "cover",
            asking(distribution={"kind": "normal", "mean": 0, "cov": {"shape": [9999, 9999]}}),
            "too many",
        ),
        ("witness", lambda document: document.update(verdict="holds"), "does not follow"),
        ("witness", lambda document: document.update(claims=[], verdict=None), "does not follow"),
        ("witness", lambda document: document.update(schema=5), "version 5"),
        ("witness", lambda document: document.pop("question"), "no field 'question'"),
    ],
)
def test_a_forgery_is_refused_with_the_reason(name, edit, reason):
    with pytest.raises(InputError, match=reason):
        check(name, edit)


def test_a_violation_that_is_relabelled_as_holding_has_no_evidence():
    assert check("witness", claiming(verdict="holds")).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("name", "edit"),
    [("samples", claiming(verdict="holds")), ("samples", asking(eps=0.2)), ("cells", asking(eps=1e-7))],
)
def test_a_false_statistical_claim_is_refuted_by_fresh_samples(name, edit):
    assert check(name, edit).outcome == "refuted"


@pytest.mark.slow
def test_a_row_that_was_not_reached_never_counts_as_holding():
    model, stopped = chain(([[1.0], [0.0]], [0.0, 0.5])), threading.Event()
    text = verifier.verify_local(model, np.array([[0.1], [0.49]]), delta=0.05, certificate=True).certificate
    stopped.set()
    assert verifier.check(text, model, cancel=stopped).outcome == "inconclusive"

    def misspell(document):
        document["verdict"], document["claims"][1]["verdict"] = "holds", "holds "

    with pytest.raises(InputError, match="not known"):
        verifier.check(forged(text, misspell), model, cancel=stopped)


def holding_by_samples(**question):
    def edit(document):
        claiming(verdict="holds", cases=[], counterexample=None)(document)
        set_nodes(document, [OPEN])
        asking(**question)(document)

    return edit


@pytest.mark.parametrize(
    ("law", "delta"),
    [
        ({"kind": "uniform", "low": 1, "high": 2}, 1e-20),
        ({"kind": "uniform", "low": [0, 1e18], "high": [1, 2e18]}, 0.01),
        ({"kind": "normal", "mean": 1, "std": [1, 1e-20]}, 0.01),
        ({"kind": "independent", "laws": [{"law": "norm", "loc": 1}], "bounds": None}, 1e-20),
    ],
)
def test_steps_that_are_lost_in_rounding_confirm_nothing(law, delta):
    model = chain(([[0.0, 100.0]], [0.0]))
    text = verifier.verify(model, eps=0.1, k=1, delta=0.1, inputs=UNIT, certificate=True).certificate
    found = verifier.check(forged(text, holding_by_samples(distribution=law, delta=delta)), model, timeout=20)
    assert found.outcome == "inconclusive"
    assert "lost in rounding" in found.claims[0].reason


@pytest.mark.parametrize("norm", ["inf", "2", "1"])
def test_discrete_values_are_delta_apart_however_their_offset_rounds(norm):
    model, inputs = chain(([[100.0]], [0.0])), Independent([stats.bernoulli(0.5, loc=131071.2)])
    text = verifier.verify(
        model, eps=0.01, k=1, delta=1, norm=norm, inputs=inputs, certificate=True
    ).certificate
    assert verifier.check(text, model, seed=0).outcome == "confirmed"
    assert verifier.check(forged(text, holding_by_samples()), model, seed=0).outcome == "refuted"
    assert verifier.check(forged(text, holding_by_samples(delta=1 - 1e-9)), model).outcome == "inconclusive"


def test_a_low_confidence_in_the_certificate_does_not_weaken_the_test():
    assert check("samples", asking(confidence=0.01)).confidence == 0.99


def test_open_pieces_never_show_that_p_is_0():
    assert check("cells", asking(eps=0)).outcome == "inconclusive"


def test_a_description_in_the_certificate_is_not_repeated():
    found = check(
        "cover", lambda document: document["question"]["distribution"].update(description="any input")
    )
    assert found.question["distribution"]["description"] == "uniform from 0 to 1"


def test_an_edit_without_a_new_seal_is_refused():
    with pytest.raises(InputError, match="changed after it was written"):
        verifier.check(made("cover").replace('"k": 2.5', '"k": 2.6'), SUBJECTS["cover"][0])


def test_a_key_that_occurs_twice_is_refused():
    with pytest.raises(InputError, match="occurs twice"):
        verifier.check(made("cover").replace('"k": 2.5', '"k": 1, "k": 2.5'), SUBJECTS["cover"][0])


def test_a_file_that_is_cut_anywhere_is_refused():
    text = made("cells").rstrip().encode()
    for end in np.linspace(40, len(text) - 1, 30).astype(int):
        with pytest.raises(InputError, match="cut short"):
            verifier.check(text[:end], SUBJECTS["cells"][0])


def test_one_changed_weight_is_refused_even_under_a_forged_hash():
    model = spike([0.3, 0.6], 0.1, 1)
    model.graph.initializer[-2].CopyFrom(numpy_helper.from_array(np.array([[1.3]], np.float32), "w4"))
    with pytest.raises(InputError, match="about another model"):
        verifier.check(made("cover"), model)
    rebound = forged(made("cover"), lambda d: d["model"].update(sha256=verifier.load(model).sha256))
    with pytest.raises(InputError, match=r"cannot be shown|do not show"):
        verifier.check(rebound, model)


def test_changed_bytes_are_refused_or_mean_the_same():
    rng, text = np.random.default_rng(0), made("cells").encode()
    for _ in range(300):
        changed = bytearray(text)
        changed[rng.integers(len(text))] = rng.integers(256)
        try:
            verifier.check(bytes(changed), SUBJECTS["cells"][0], seed=0)
        except InputError:
            continue
        assert json.loads(changed) == json.loads(text)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def mutate(document, rng):
    """Replace or remove one value, or change one node of the partition."""
    if document["claims"][0]["partition"] and rng.random() < 0.3:
        nodes = nodes_of(document)
        nodes[rng.integers(len(nodes))] = rng.integers(-3, 2)
        return set_nodes(document, nodes)
    every = [path for path in places(document) if path and path[0] != "search"]
    *way, last = every[rng.integers(len(every))]
    for key in way:
        document = document[key]
    values = [
        None,
        True,
        0,
        1,
        -1,
        0.5,
        1e-300,
        1e300,
        10**400,
        "",
        "holds",
        "1/3",
        [],
        [0],
        [[0]],
        {},
        "drop",
    ]
    if (value := values[rng.integers(len(values))]) == "drop":
        return document.pop(last)
    document[last] = value
    return None


def searched(model, question):
    asked = dict(question)
    law = asked.pop("distribution")
    return verifier.verify(model, inputs=Uniform(law["low"], law["high"]), timeout=60, **asked)


@pytest.mark.parametrize(("name", "k", "verdict"), [("cover", 3, "holds"), ("witness", 0.5, "violated")])
def test_a_forgery_that_weakens_the_claim_is_confirmed_and_the_search_agrees(name, k, verdict):
    found = check(name, asking(k=k))
    assert (found.outcome, found.question["k"], found.verdict) == ("confirmed", k, verdict)
    assert searched(SUBJECTS[name][0], found.question).verdict == verdict


@pytest.mark.parametrize("name", SUBJECTS)
@pytest.mark.slow_except("witness")
@pytest.mark.slow
def test_whatever_is_confirmed_after_a_random_forgery_is_true(name):
    """Most edits are refused. Some give another true claim, with which the search must then agree."""
    rng, model, refused = np.random.default_rng(1), verifier.load(SUBJECTS[name][0]), 0
    original = verifier.check(made(name), model, seed=0)
    for _ in range(120):
        try:
            found = verifier.check(forged(made(name), lambda d: mutate(d, rng)), model, seed=0, timeout=1)
        except InputError:
            refused += 1
            continue
        if found.outcome == "confirmed" and found.question == original.question:
            assert found.verdict == original.verdict
        elif found.outcome == "confirmed":
            try:
                again = searched(model, found.question)
            except InputError:  # the checker takes a few questions that the search does not, such as eps = 1
                continue
            assert again.verdict == found.verdict
    assert refused > 30


@pytest.mark.slow
def test_no_partition_proves_a_k_below_the_steepest_slope():
    rng = np.random.default_rng(2)
    for _ in range(4):
        model, asked = random_model(rng, [2, 4, 3, 1]), {"delta": 0.01, "inputs": UNIT}
        steepest = verifier.profile(model, eps=0.01, timeout=1, **asked).curves[0].steepest_slope
        text = verifier.verify(model, eps=0, k=1.05 * steepest, certificate=True, **asked).certificate
        with pytest.raises(InputError, match=r"cannot be shown|do not show|does not violate"):
            verifier.check(forged(text, asking(k=0.999 * steepest)), model)
