import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml

import verifier
from tests.verifier.report.reading import KINDS, SHOWN
from verifier.batch_results import BatchResult

PASS, VIOLATED, UNKNOWN = [], [("Failure", "violated")], [("Error", "unknown")]


def cases(answer):
    (suite,) = JUnitXml.fromstring(verifier.render(answer, "junit").encode("ascii"))
    return list(suite)


def outcomes(answer):
    return [[(type(each).__name__, each.type) for each in case.result] for case in cases(answer)]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("holds", [PASS]),
        ("violated", [VIOLATED]),
        ("unknown", [UNKNOWN]),
        ("local", [PASS, VIOLATED, PASS]),
        ("profile", [PASS] * 4),
        ("noise", [PASS, PASS, UNKNOWN]),
        (
            "batch",
            [PASS, VIOLATED, UNKNOWN, *[VIOLATED] * 4, PASS]
            + [[("Error", kind)] for kind in ("refused", "error", "pending")],
        ),
    ],
)
def test_only_holds_passes(answers, kind, expected):
    assert outcomes(answers[kind]) == expected
    root = ElementTree.fromstring(verifier.render(answers[kind], "junit"))
    totals = [str(len(root.findall(f".//{tag}"))) for tag in ("testcase", "failure", "error")]
    for element in (root, root[0]):
        assert [element.get(name) for name in ("tests", "failures", "errors")] == totals


def test_rows_that_were_not_reached_do_not_pass(answers):
    assert outcomes(replace(answers["local"], rows=answers["local"].rows[:1])) == [
        PASS,
        [("Error", "pending")],
    ]


def test_an_eps_without_a_k_does_not_pass(answers):
    curve = answers["profile"].curves[0]
    curve = replace(
        curve, thresholds=(curve.thresholds[0], replace(curve.thresholds[1], k=None, evidence=None))
    )
    assert outcomes(replace(answers["profile"], curves=(curve,))) == [PASS, UNKNOWN]


def test_the_text_of_a_failure_stands_alone(answers):
    (failure,) = cases(answers["violated"])[0].result
    assert failure.text.startswith(failure.message)
    assert "times as far apart as its inputs" in failure.text


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_and_differ(answers, kind):
    root = ElementTree.fromstring(verifier.render(answers[kind], "junit"))
    tags = {"testsuites", "testsuite", "properties", "property", "testcase", "failure", "error", "system-out"}
    assert {element.tag for element in root.iter()} <= tags
    names = [(case.classname, case.name) for case in cases(answers[kind])]
    assert len(set(names)) == len(names)
    assert names[0] == ("batch", SHOWN) or names[0][0].startswith(SHOWN.replace("/", ""))


def test_a_name_follows_the_question_and_not_the_weights_or_the_seed(answers):
    result = answers["holds"]
    retrained = replace(result, seed=5, model=result.model | {"sha256": "1" * 64})
    elsewhere = replace(result, question=result.question | {"norm": "2"})
    first, second, third = (cases(each)[0].name for each in (result, retrained, elsewhere))
    assert first == second != third


def test_no_character_breaks_the_file(answers):
    every = "".join(map(chr, [*range(0x10000), sys.maxunicode]))
    (case,) = cases(BatchResult((replace(answers["batch"].rows[-2], name=every, message=every),)))
    assert case.name.startswith(r"\x00\x01")
    assert r"\ud800" in case.result[0].text


def test_a_name_cannot_attach_a_file(answers):
    job = replace(answers["batch"].rows[0], arguments=("[[ATTACHMENT|notes.txt]]",))
    assert "[[ATTACHMENT |notes.txt]]" in cases(BatchResult((job,)))[0].system_out
