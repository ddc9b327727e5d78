"""A file with a few random faults is read or refused. The other readers have such a test beside their own."""

import copy
import io
import json
import os
import random
import re
import shutil
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import tomli_w

from frontends.data.reader import read_dataset
from frontends.data.texts import TextOptions, read_texts
from frontends.errors import InputError
from tests.suites import people, write_table
from verifier.batch.jobs import make_jobs
from verifier.batch.sheet import read_rows
from verifier.probability.distributions.toml_file import read_distribution
from verifier.testing.blackbox.conversation.scripts import read_scripts
from verifier.testing.suites.suite import read_suite
from verifier.testing.suites.testers import Testers as Known

ROOT = Path(__file__).parents[1]
ROUNDS = int(os.environ.get("MUTANTS", 150))
ODD = [
    0,
    -1,
    1,
    2,
    0.5,
    10**30,
    1e308,
    float("inf"),
    float("nan"),
    True,
    "",
    " ",
    "x",
    "sex",
    "age",
    "0",
    "1-",
    "\0",
]
ODD += [[], [[]], [0], [1, 0], ["x"], [1, "x"], [{}], [[1, 2], [3]], {}, {"x": 1}, {"sex": []}, {"age": {}}]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    for name in ("", "assistant", "credit"):
        for path in (ROOT / "examples" / name).glob("*.*"):
            shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_table("people.csv", people(60))
    days = (f"{day} Mar 2024;{day * 7 % 11},5" for day in range(1, 32))
    Path("sales.csv").write_text("\n".join(["day;sold", *days]))


def with_other_words(text, rng):
    words = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(words))
        words[at : at + rng.choice([0, 1, 1, 5])] = rng.choices([*words, "-1", "1e999"], k=rng.randint(0, 2))
    return "".join(words)


def with_other_values(document, rng):
    places = []

    def visit(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            places.append((node, key))
            visit(node[key])

    visit(document := copy.deepcopy(document))
    node, key = rng.choice(places)
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = rng.choice(ODD)
    return document


def toml_mutant(text, rng):
    if rng.random() < 0.2:
        return with_other_words(text, rng)
    return tomli_w.dumps(with_other_values(tomllib.loads(text), rng))


def survives(name, mutant, read):
    rng, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        content = mutant(rng)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            read(name)
        except InputError as error:
            refused += 1
            message = str(error)
        except Exception as error:
            error.add_note(str(content)[:2000])
            raise
        else:
            continue
        assert "\n" not in message
    assert 0 < refused < ROUNDS


@pytest.mark.parametrize(
    "text", re.findall(r"```toml\n(.*?)```", (ROOT / "docs/distributions.md").read_text(), re.DOTALL), ids=len
)
def test_distributions(text):
    survives("law.toml", lambda rng: toml_mutant(text, rng), read_distribution)


SUITES = {
    "tabular": """
        seed = 1
        confidence = 0.9
        [subject]
        type = "tabular"
        data = "people.csv"
        label = "outcome"
        ignore = ["band"]
        categorical = ["region"]
        protected = ["sex"]
        relabel = { bad = "poor" }
        [model]
        url = "http://127.0.0.1:9/predict"
        template = '{"rows": {{records}}, "n": [{{count}}, "a"]}'
        label_path = "$.labels[*]"
        headers = { Accept = "application/json" }
        batch_size = 8
        [what_if]
        sex = { shares = { female = 0.8 } }
        age = { min = 18, max = 50 }
        region = { values = ["north", "south"] }
        [properties.correctness]
        min = { accuracy = 0.5 }
        [properties.group_discrimination]
        privileged = { sex = "male" }
        favourable = "good"
        range = [0.8, 1.25]
        [properties.individual_discrimination]
        linked = [["age", "income"]]
        cases = 10
        """,
    "timeseries": """
        [subject]
        type = "timeseries"
        data = "sales.csv"
        time = "day"
        value = "sold"
        horizon = 2
        [model]
        python = "scoring:biased"
        [properties.small_linear_change]
        max = 0.5
        """,
    "conversation": (ROOT / "examples/assistant/suite.toml").read_text(),
    "network": """
        [subject]
        type = "network"
        data = "states.csv"
        [model]
        onnx = "pendulum.onnx"
        [properties.probabilistic_robustness]
        eps = 0.01
        k = 3
        delta = 0.01
        [properties.triplet_coverage]
        min = 0.1
        """,
}


def suite_in(path):
    return read_suite(path, Known("none.sqlite"))


@pytest.mark.parametrize("kind", SUITES)
def test_suites(kind):
    Path("whole.toml").write_text(SUITES[kind])
    assert suite_in("whole.toml").plans
    survives("mutant.toml", lambda rng: toml_mutant(SUITES[kind], rng), suite_in)


def test_the_template_and_the_path_of_a_request():
    def mutant(rng):
        suite = tomllib.loads(SUITES["tabular"])
        key = rng.choice(["template", "label_path", "url"])
        suite["model"][key] = with_other_words(suite["model"][key], rng)
        return tomli_w.dumps(suite)

    survives("mutant.toml", mutant, suite_in)


def test_the_times_of_a_series():
    Path("suite.toml").write_text(SUITES["timeseries"])
    text = Path("sales.csv").read_text()
    survives("sales.csv", lambda rng: with_other_words(text, rng), lambda _: suite_in("suite.toml"))


def test_jobs():
    text = Path("jobs.csv").read_text()
    survives("jobs.csv", lambda rng: with_other_words(text, rng), lambda path: make_jobs(read_rows(path), {}))


def test_dialogs():
    text = Path("dialogs.toml").read_text()
    survives("dialogs.toml", lambda rng: toml_mutant(text, rng), read_scripts)


MARKED = {"text": "Send 20", "intent": "pay", "entities": [{"entity": "amount", "start": 5, "end": 7}]}
WATSON = {"intent": "pay", "examples": [{"text": 'Send [20]{"entity": "amount"}'}, {"text": "Pay"}]}


@pytest.mark.parametrize("document", [{"train": [MARKED, ["Hello", "greet"]]}, {"intents": [WATSON]}])
def test_texts_in_json(document):
    def mutant(rng):
        return json.dumps(with_other_values(document, rng))

    survives("texts.json", mutant, lambda path: read_texts(path, TextOptions()))


def test_texts_in_yaml():
    text = Path("nlu.yml").read_text()
    survives("nlu.yml", lambda rng: with_other_words(text, rng), lambda path: read_texts(path, TextOptions()))


def test_workbooks():
    pd.read_csv("states.csv").head(3).to_excel("whole.xlsx", index=False, engine="openpyxl")
    with zipfile.ZipFile("whole.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}

    def mutant(rng):
        changed = rng.choice([name for name in parts if "theme" not in name])
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, with_other_words(text, rng) if name == changed else text)
        return file.getvalue()

    survives("rows.xlsx", mutant, lambda path: read_dataset(path, (2,)))


def test_parquet():
    whole = pd.read_csv("states.csv").head(3).to_parquet()

    def mutant(rng):
        content = bytearray(whole)
        content[rng.randrange(len(content))] = rng.randrange(256)
        return content

    survives("rows.parquet", mutant, lambda path: read_dataset(path, (2,)))
