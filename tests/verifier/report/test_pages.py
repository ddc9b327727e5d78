import json
from dataclasses import replace

import numpy as np
import pytest

import verifier
from tests.models import chain
from tests.verifier.report.reading import KINDS, SHOWN, Document
from verifier.batch_results import BatchResult
from verifier.report import page
from verifier.report.stored import restored


def read(answer, **extras):
    return Document(verifier.render(answer, **extras))


@pytest.mark.parametrize(
    ("kind", "headline", "claim", "sections"),
    [
        ("holds", "The property holds", "2 times as far apart is at most 0.01.", ["Bounds over time"]),
        (
            "violated",
            "The property is violated",
            "0.5 times as far apart is above 0.01",
            ["Bounds over time", "Where the violations lie", "A counterexample"],
        ),
        ("unknown", "Undecided", "It is not known whether", ["Bounds over time", "A counterexample"]),
        (
            "global",
            "The property is violated",
            "It can happen that",
            ["Where the violations lie", "A counterexample"],
        ),
        (
            "spec",
            "The property is violated",
            "Some input is unsafe",
            ["Where the violations lie", "A counterexample"],
        ),
        (
            "local",
            "The property is violated",
            "That fails for 1 of 3 rows.",
            ["Rows against radius", "Counterexamples", "Each row"],
        ),
    ],
)
def test_a_page_leads_with_the_verdict_and_its_assumptions(answers, kind, headline, claim, sections):
    result = answers[kind]
    document = read(result)
    assert document.texts("h1") == [headline]
    assert claim in document.texts("header")[0]
    assert document.texts("h2") == ["What this rests on", *sections, "Record"]
    assumptions, *_, record = document.texts("section")
    assert "Real numbers" in assumptions
    assert ("A proof" in assumptions) == (result.evidence == "proof")
    assert ("99% confidence" in assumptions) == (result.confidence == 0.99)
    assert result.model["sha256"] in record
    assert f"numpy {np.__version__}" in record


def test_a_model_that_is_only_run_is_not_said_to_be_real_valued():
    model = chain(([[1.0]], [0.0]), "Asinh")
    text = read(verifier.verify(model, k=2, eps=0.1, delta=0.1, workers=1)).text
    assert "outside the IR (Asinh" in text
    assert "The file as it runs" in text
    assert "Real numbers" not in text
    assert "assumed uniform on [0, 1]" in text


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(answers, kind):
    html = page(answers[kind], command=["verify", SHOWN])
    document = Document(html)
    assert html.isascii()
    assert not set(html) & set(map(chr, range(32))) - {"\n"}
    assert not document.all("script") + document.all("img")
    assert SHOWN.replace("/", "") in document.text
    assert "\u202e" not in document.text


def test_the_map_puts_violations_where_they_are(answers):
    """Labels change at a = 0.5, which is three quarters of the way along [-1, 1]."""
    document = read(answers["label"])
    across = [float(dot["cx"].rstrip("%")) for dot in document.all("circle") if dot["r"] == "2.4"][:-1]
    assert len(across) == len(answers["label"].counterexamples["x"]) > 30
    assert 68 < min(across) < max(across) < 80
    assert "spans all values" in document.text


def test_one_input_gets_a_histogram():
    result = verifier.verify(
        chain(([[3.0]], [0.0])), k=2, eps=0.1, delta=0.1, method="sampling", counterexamples=99, workers=1
    )
    assert "violations against input 0" in [each.get("aria-label") for each in read(result).all("svg")]


def test_a_curve_is_marked_as_a_separate_sample(answers):
    document = read(answers["violated"], profile=answers["profile"])
    assert "separate sample" in document.texts("section")[2]
    assert "asked: k = 0.5, eps = 0.01" in document.texts("li")


def test_models_of_one_name_are_told_apart(answers):
    document = read(answers["profile"])
    assert {label[-14:] for label in document.texts("li") if "delta" in label} == {
        "(1), delta 0.1",
        "(2), delta 0.1",
    }


def test_every_curve_is_drawn_however_many_there_are(answers):
    profile = answers["profile"]
    document = read(replace(profile, curves=profile.curves * 7))
    assert len({label for label in document.texts("li") if "delta" in label}) == 14


def test_a_proved_k_is_told_from_a_sampled_one(answers):
    curve = answers["profile"].curves[0]
    sampled, proved = curve.thresholds
    thresholds = replace(sampled, evidence="statistical"), replace(proved, evidence="proof")
    document = read(replace(answers["profile"], curves=(replace(curve, thresholds=thresholds),)))
    assert {"k against eps", "p against k"} <= {each.get("aria-label") for each in document.all("svg")}
    assert {"proved", "statistical", "smallest k, proved", "smallest k, statistical"} <= {
        *document.texts("li")
    }


def test_levels_of_noise_are_plotted_with_their_evidence(answers):
    document = read(answers["noise"])
    assert document.texts("h1") == ["How much noise keeps the labels: partly undecided"]
    assert document.texts("li") == ["delta holds", "proved", "statistical", "delta is violated"]
    assert "delta = 1e-09 holds at eps 1e-09 (proved)" in document.texts("dd")


def test_both_radii_are_plotted_and_listed(answers):
    document = read(answers["radii"])
    legend = {"proved safe in the worst case", "holds at eps = 0.25, with statistical evidence"}
    assert legend <= {*document.texts("li")}
    assert {"radius at eps", "safe up to"} <= {*document.texts("th")}


@pytest.mark.parametrize(
    ("radii", "words"),
    [
        ((0.0, 0.0, 0.0), "no radius was proved for 3 of 3 rows"),
        ((0.0, 0.25, 0.5), "no radius was proved for 1 of 3 rows, and half are safe up to 0.25"),
        ((0.125, 0.25, 0.5), "every row is safe up to 0.125, and half up to 0.25"),
    ],
)
def test_a_radius_of_zero_is_reported_as_not_proved(answers, radii, words):
    rows = (replace(row, safe_radius=each) for row, each in zip(answers["radii"].rows, radii, strict=True))
    assert f"in the worst case, {words}" in read(replace(answers["radii"], rows=tuple(rows))).texts("dd")


@pytest.mark.parametrize("kind", ["radii", "noise"])
def test_radii_and_levels_of_noise_are_read_back_from_json(answers, kind):
    assert restored(json.loads(answers[kind].to_json())).to_json() == answers[kind].to_json()


@pytest.mark.parametrize("shape", [(1, 1, 8, 9), (1, 3, 8, 9), (1, 8, 9, 3), (1, 196)])
def test_an_image_is_drawn_pixel_for_pixel_with_its_difference(answers, shape):
    picture = np.random.default_rng(0).integers(0, 250, (14, 14, 1) if shape == (1, 196) else (8, 9, 3))
    picture = picture[..., :1] if shape[1] == 1 else picture
    changed = picture.copy()
    changed[2, 5] += 1
    x, x_prime = (np.moveaxis(each, -1, 0) if shape[1] == 3 else each for each in (picture, changed))
    result = answers["holds"]
    found = replace(
        answers["label"].counterexample, x=tuple(x.flat), x_prime=tuple(x_prime.flat), label=1, label_prime=0
    )
    result = replace(
        result,
        counterexample=found,
        question=result.question | {"input_names": None},
        counterexamples={"x": np.zeros((0, *shape[1:]))},
    )
    first, second, (label, difference) = read(result).pictures.items()
    assert (first[0], second[0]) == ("x, label 1", "x', label 0")
    assert np.array_equal(first[1], picture.squeeze())
    assert np.array_equal(second[1], changed.squeeze())
    assert label == f"difference, magnified {260 if picture.shape[-1] == 1 else 130} times"
    assert np.argwhere((difference != difference[0, 0]).any(axis=-1)).tolist() == [[2, 5]]


def test_a_batch_has_its_totals_and_a_row_for_each_job(answers):
    document = read(answers["batch"])
    assert document.texts("h1") == ["Violated in 5 of 11 jobs, and no verdict in 4"]
    assert document.texts("li") == [
        "2 holds",
        "5 violated",
        "1 unknown",
        "1 refused",
        "1 error",
        "1 pending",
    ]
    assert len([row for row in document.all("tr") if "class" in row]) == 11
    assert "3 verdicts by proof, and 3 statistical" in document.text


@pytest.mark.parametrize(
    ("numbers", "headline"),
    [
        ([0], "The property holds in every job"),
        ([0, 10], "No verdict in 1 of 2 jobs"),
        ([], "There are no jobs"),
    ],
)
def test_a_batch_holds_only_if_every_job_does(answers, numbers, headline):
    assert read(BatchResult(tuple(answers["batch"].rows[i] for i in numbers))).texts("h1") == [headline]


def test_a_result_comes_back_from_its_json(answers):
    for kind, job in zip(KINDS[:-3], answers["batch"].rows, strict=False):
        assert restored(job.result) == answers[kind]


def test_a_very_long_table_keeps_the_rows_that_fail(answers):
    result = answers["local"]
    rows = (*[result.rows[0]] * 2500, result.rows[1])
    document = read(replace(result, rows=rows, question=result.question | {"rows": len(rows)}))
    assert "2,000 of 2,501 rows" in document.text
    assert document.texts("b").count("violated") == 1


def test_bad_arguments_are_refused(answers):
    result, profile, other = answers["violated"], answers["profile"], verifier.load(chain(([[1.0]], [0.0])))
    for cause, arguments in {
        "'html' or 'junit'": {"answer": result, "format": "pdf"},
        "a str cannot be rendered": {"answer": result.to_json()},
        "give the network that was verified": {"answer": result, "network": other},
        "give what `load` returned": {"answer": result, "network": "model.onnx"},
        "give what `profile` returned": {"answer": result, "profile": result},
        "differ in property": {"answer": answers["label"], "profile": profile},
        "no curve for": {
            "answer": replace(result, question=result.question | {"delta": 1}),
            "profile": profile,
        },
        "only to the page of a Result": {"answer": profile, "network": answers["network"]},
    }.items():
        with pytest.raises(verifier.InputError, match=cause):
            verifier.render(**arguments)
