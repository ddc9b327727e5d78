"""Suites of text classifiers."""

import csv
import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import verifier
from tests.language import AWKWARD
from tests.suites import write_table
from verifier import InputError

EXAMPLES = Path(__file__).parents[4] / "examples"
TEXTS = '[subject]\ntype = "text"\ndata = "train.csv"\n'
SAID = dict.fromkeys(("She", "He", "They", "You", "I"), "purchased") | {"We": "like"}
ROWS = [
    {"text": f"{who} {verb} the {word} {thing}.", "label": label}
    for who, verb in SAID.items()
    for word, label in (("excellent", "good"), ("terrible", "bad"))
    for thing in ("phone", "camera", "book", "car")
]
KNOWN = {row["text"]: row["label"] for row in ROWS}


@pytest.fixture(autouse=True)
def _texts(desk):
    write_table("train.csv", ROWS)


def by_thing(text):
    """Sturdy: it looks at one letter, which no rewrite touches."""
    return "good" if any(word.startswith("c") for word in text.lower().split()) else "bad"


def by_heart(text):
    return KNOWN.get(text, "bad")


@pytest.mark.slow_except("typo")
@pytest.mark.parametrize("name", ["typo", "noise", "adjective", "tense", "voice", "paraphrase"])
def test_a_model_that_learnt_by_heart_fails_and_a_sturdy_one_passes(desk, request, name):
    if name not in ("typo", "noise"):
        request.getfixturevalue("language")
    parameters = 'languages = ["de"]' * (name == "paraphrase")
    run = desk.run(name, parameters, by_heart, subject=TEXTS)
    assert (run.status, run.cases.generated) == ("failed", run.metrics["tested"])
    assert run.metrics["eligible"] == sum(run.metrics[each] for each in ("skipped", "pruned", "tested"))
    assert all(case["samples"][0] not in case["samples"][1:] for case in desk.cases())
    assert desk.verify("runs replay --python " + __name__ + ":sturdy --json").json["status"] == "passed", (
        run.metrics
    )


def sturdy(texts):
    return list(map(by_thing, texts))


def test_correctness(desk):
    assert desk.run("correctness", "min = 1", by_heart, subject=TEXTS).status == "passed"
    run = desk.run("correctness", "min = 1", by_thing, subject=TEXTS)
    assert (run.status, run.metrics["accuracy"]) == ("failed", 0.5)


def test_failures_show_their_words_and_export_with_the_true_label(desk):
    run = desk.run("typo", "", by_heart, subject=TEXTS)
    (change,) = run.examples[0]["explanation"]["changes"]
    assert f"[{change['to']}]" in desk.verify("runs show --report r.html").out
    assert f"<mark>{change['to']}</mark>" in Path("r.html").read_text()
    rows = list(csv.DictReader(io.StringIO(desk.verify("runs export").out)))
    assert (len(rows), {row["label"] for row in rows}, list(rows[0])) == (96, {"good"}, ["text", "label"])


def test_awkward_texts_crash_nothing(desk, store):
    desk.store = store
    Path("t.json").write_text(json.dumps([{"text": text, "label": "bad"} for text in AWKWARD]))
    properties = "[properties.correctness]\nmin = 1\n[properties.typo]\n[properties.noise]"
    collection = desk.collect(properties, by_heart, subject=TEXTS.replace("train.csv", "t.json"))
    assert all(0 < run.cases.passed == run.cases.generated for run in collection.runs)
    assert collection.runs[1].metrics["eligible"] < len(AWKWARD) == collection.runs[1].metrics["texts"]
    desk.collect(properties, lambda text: "ab"[len(text) % 2], subject=TEXTS.replace("train.csv", "t.json"))
    assert [
        desk.verify(f"runs {line}").status
        for line in ("show --report r.html --junit j.xml", "export --out e.csv")
    ] == [0, 0]


def test_with_nothing_to_change_nothing_passes(desk):
    write_table("train.csv", [{"text": text, "label": "bad"} for text in ("😀", "42", "")])
    run = desk.run("typo", "", by_heart, subject=TEXTS)
    assert (run.status, run.cases.generated) == ("inconclusive", 0)
    assert "3 of 3 texts had nothing" in run.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "texts_of", "wrap"),
    [
        (
            'preset = "hugging-face"',
            lambda b: b["inputs"],
            lambda ls: [[{"label": e, "score": 1}] for e in ls],
        ),
        (
            'preset = "mlflow"',
            lambda b: [e for (e,) in b["dataframe_split"]["data"]],
            lambda ls: {"predictions": ls},
        ),
        ('preset = "tf-serving"', lambda b: b["instances"], lambda ls: {"predictions": ls}),
        (
            'preset = "kserve"',
            lambda b: b["inputs"][0]["data"],
            lambda ls: {"outputs": [{"name": "p", "shape": [len(ls)], "data": ls}]},
        ),
        ("template = '{\"q\": {{texts}}}'", lambda b: b["q"], list),
        ("template = '{\"q\": {{text}}}'", lambda b: [b["q"]], lambda ls: {"label": ls[0]}),
        (
            "template = '{\"q\": \"{{text}}\"}'\nlabel_path = '$.a.b'",
            lambda b: [b["q"]],
            lambda ls: {"a": {"b": ls[0]}},
        ),
    ],
)
def test_endpoints(desk, serve, keys, texts_of, wrap):
    server = serve(lambda request: wrap(list(map(by_heart, texts_of(request.body)))))
    assert (
        desk.run("correctness", "min = 1", subject=TEXTS, model=f"url = '{server.url}'\n{keys}").status
        == "passed"
    )


def test_an_onnx_model_of_strings(desk):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(list(KNOWN), list(KNOWN.values()))
    options = {CountVectorizer: {"locale": "C"}}
    onnx = to_onnx(
        model, initial_types=[("x", StringTensorType([None, 1]))], options=options, target_opset=17
    )
    Path("m.onnx").write_bytes(onnx.SerializeToString())
    assert desk.run("correctness", "min = 1", subject=TEXTS, model='onnx = "m.onnx"').status == "passed"


def test_a_draft_runs_as_it_is(desk):
    desk.answer(by_thing)
    assert desk.verify("init train.csv --python under_test:predict --out s.toml").status == 0
    assert tomllib.loads(Path("s.toml").read_text())["subject"]["type"] == "text"
    assert [run.status for run in verifier.run_suite("s.toml").runs] == ["inconclusive", "passed", "passed"]


def test_a_missing_resource_gives_the_command_that_gets_it(desk):
    with pytest.raises(InputError, match="run `verify fetch parser --out 'my models'`"):
        desk.run("tense", subject=TEXTS + 'resources = "my models"')
    assert desk.verify("fetch ../nothing --out here").status == 2


@pytest.mark.usefixtures("language")
@pytest.mark.slow
def test_any_language_can_be_the_pivot_of_a_function(desk):
    asked = []

    def translate(texts, source, target):
        asked.append((source, target))
        return [text.replace("purchased", "bought") for text in texts]

    desk.module.translate = translate
    keys = 'languages = ["ja"]\ntranslator = "under_test:translate"\nback_translator = "under_test:translate"'
    assert desk.run("paraphrase", keys, by_heart, subject=TEXTS).metrics["tested"] == 40
    assert asked == [("English", "Japanese"), ("Japanese", "English")] * 2
    with pytest.raises(InputError, match="does not know Japanese"):
        desk.run("paraphrase", 'languages = ["ja"]', subject=TEXTS)


@pytest.mark.slow
@pytest.mark.usefixtures("language")
def test_distilbert_over_http(desk, shared):
    command = [sys.executable, EXAMPLES / "sentiment/serve.py", "0"]
    subject = (
        f'[subject]\ntype = "text"\ndata = "{shared}/data/blackbox/sentiment/amazon_cells_labelled.txt"\n'
    )
    subject += 'relabel = { 0 = "NEGATIVE", 1 = "POSITIVE" }\ncases = 40\nvariants = 1'
    names = ("correctness", "typo", "noise", "adjective", "tense", "voice", "paraphrase")
    properties = "".join(f"[properties.{name}]\n" for name in names) + "cases = 3"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            model = f'url = "{server.stdout.readline().strip()}"\npreset = "hugging-face"\nbatch_size = 8'
            runs = desk.collect(
                properties.replace("typo]", "typo]\nlevel = 4"), subject=subject, model=model
            ).runs
        finally:
            server.kill()
    assert all(run.cases.executed and not run.cases.errored for run in runs), runs
    assert runs[0].metrics["accuracy"] > 0.85
    assert 0 < runs[1].metrics["flip_rate"] < 0.5
