"""Labels as language models write them, and prompts with a sample inside."""

import json

import pytest

import verifier
from tests.suites import write_table
from verifier.testing.blackbox.models.bodies import read_csv

TEXTS = {"a fine lamp": "very glad", 'a "poor" one\\ ${HOME} {{text}}\n"}]': "sad", "so fine": "very glad"}
SUBJECT = '[subject]\ntype = "text"\ndata = "texts.csv"\n'
ONE = "template = '{\"q\": {{text}}}'\n"


@pytest.fixture(autouse=True)
def _texts(desk):
    write_table("texts.csv", [{"text": text, "label": label} for text, label in TEXTS.items()])


def predictions(desk, serve, say, keys='label_path = "$.said"', subject=SUBJECT):
    server = serve(lambda request: {"said": say(TEXTS[request.body["q"]])})
    desk.run("correctness", subject=subject, model=f'url = "{server.url}"\n{ONE}{keys}')
    return [case["predictions"][0] for case in desk.cases()]


def structured(label):
    return json.dumps({"label": label, "confidence": 0.75})


@pytest.mark.slow_except("upper")
@pytest.mark.parametrize(
    "say",
    [
        str.upper,
        "  {}.\n".format,
        "**{}**!".format,
        '"{}."'.format,
        "__label__{}".format,
        lambda label: label.title().replace(" ", ""),
        structured,
        lambda label: f"```json\n{structured(label.title())}\n```",
        lambda label: f"Here it is:\n```\n{structured(label)}\n```\nAnything else?",
        lambda label: json.dumps({"mood": label, "confidence": 0.75}),
        lambda label: json.dumps([{"label": "other", "score": 0.1}, {"label": label.upper(), "score": 0.9}]),
        lambda label: json.dumps({"labels": [label, "other"], "scores": [0.9, 0.1]}),
    ],
)
def test_a_label_is_stored_as_the_data_spells_it(desk, serve, say):
    assert [each.get("label") for each in predictions(desk, serve, say)] == list(TEXTS.values())


def test_a_path_goes_on_inside_a_string(desk, serve):
    def say(label):
        return "```json\n" + json.dumps({"why": "so", "verdict": {"mood": label, "p": 0.75}}) + "\n```"

    keys = 'label_path = "$.said.verdict.mood"\nconfidence_path = "$.said.verdict.p"'
    assert predictions(desk, serve, say, keys) == [
        {"label": each, "confidence": 0.75} for each in TEXTS.values()
    ]


@pytest.mark.slow_except("dumps-")
@pytest.mark.parametrize(
    ("wrap", "keys"),
    [
        (json.dumps, ""),
        (lambda labels: {"body": json.dumps(labels)}, 'label_path = "$.body"'),
        (lambda labels: {"body": json.dumps(labels)}, 'label_path = "$.body[*]"'),
        (lambda labels: list(map(structured, labels)), ""),
    ],
)
def test_a_whole_batch_may_be_inside_a_string(desk, serve, wrap, keys):
    server = serve(lambda request: wrap([TEXTS[each] for each in request.body]))
    run = desk.run(
        "correctness", subject=SUBJECT, model=f"url = '{server.url}'\ntemplate = '{{{{texts}}}}'\n{keys}"
    )
    assert (run.cases.passed, any("one at a time" in note for note in run.notes)) == (3, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "said", ['{"label": "sad", "confid', '{"error": "no"}', '{"a": "sad", "b": "very glad"}']
)
def test_json_without_one_label_is_an_error(desk, serve, said):
    assert all("error" in each for each in predictions(desk, serve, lambda _: said))


@pytest.mark.slow_except("labels0-SAD.-SAD.")
@pytest.mark.parametrize(
    ("labels", "said", "read"),
    [
        (["Sad", "sad"], "SAD.", "SAD."),
        (["Sad", "sad"], "Sad", "Sad"),
        (["A+", "A-"], "a-.", "A-"),
        (["A+", "A-"], "A", "A"),
        (["10", "x"], "1 0", "1 0"),
        (["[0, 5]", "[5, 9]"], "[5, 9]", "[5, 9]"),
        (["yes", "no"], "ERROR", "ERROR"),
        (["yes", "no"], "no, or yes", "no, or yes"),
        (["yes", "no"], True, True),
    ],
)
def test_only_what_fits_one_label_is_respelt(desk, labels, said, read):
    write_table("texts.csv", [{"text": f"text {n}", "label": each} for n, each in enumerate(labels)])
    desk.run("correctness", answer=lambda _: said, subject=SUBJECT)
    assert [case["predictions"][0] for case in desk.cases()] == [{"label": read}] * 2


def test_the_spellings_of_relabel_and_classes_are_known_too(desk, serve):
    subject = SUBJECT + 'relabel = { "very glad" = "up", sad = "down" }'
    found = predictions(desk, serve, {"very glad": "Up.", "sad": "DOWN"}.get, subject=subject)
    assert [each["label"] for each in found] == ["up", "down", "up"]
    keys = 'label_path = "$.said"\nclasses = ["VERY GLAD", "SAD", "Mixed"]'
    found = predictions(desk, serve, {"very glad": 0, "sad": "mixed."}.get, keys)
    assert [each["label"] for each in found] == ["very glad", "Mixed", "very glad"]


def test_a_forecast_may_be_inside_a_string(desk, serve):
    write_table("series.csv", [{"day": day, "sales": 100 + day % 7} for day in range(80)])
    server = serve(
        lambda request: {"said": json.dumps({"forecast": request.body["y"][-1:] * request.body["n"]})}
    )
    subject = '[subject]\ntype = "timeseries"\ndata = "series.csv"\ntime = "day"\nvalue = "sales"\n'
    template = '{"y": {{values}}, "n": {{horizon}}}'
    model = f"url = '{server.url}'\ntemplate = '{template}'\nforecast_path = '$.said'"
    desk.run("small_linear_change", subject=subject, model=model)
    case = desk.cases()[0]
    assert set(case["predictions"][0]["forecast"]) == {case["samples"][0]["history"][-1]["value"]}


def sent(desk, serve, template):
    server = serve(lambda _: ["sad"])
    desk.run(
        "correctness",
        subject=SUBJECT,
        model=f"url = '{server.url}'\nconcurrency = 1\ntemplate = '{template}'",
    )
    return [request.body for request in server.requests[: len(TEXTS)]]


def test_a_text_inside_a_string_stays_text(desk, serve, monkeypatch):
    monkeypatch.setenv("SHOP", "lamps")
    assert sent(desk, serve, r'{"q": "At ${SHOP}: \"{{text}}\", of {{ count }} in {{columns}}"}') == [
        {"q": f'At lamps: "{text}", of 1 in ["text"]'} for text in TEXTS
    ]


def test_a_text_inside_json_inside_a_string_stays_text(desk, serve):
    bodies = sent(desk, serve, r'{"body": "{\"q\": \"Is {{text}}?\", \"raw\": {{text}}}"}')
    assert [json.loads(each["body"]) for each in bodies] == [
        {"q": f"Is {text}?", "raw": text} for text in TEXTS
    ]


def test_a_variable_that_escapes_conceal_is_not_read(desk, serve, monkeypatch):
    monkeypatch.setenv("SHOP", "lamps")
    bodies = sent(desk, serve, r'{"body": "{\"q\": {{text}}, \"at\": \"\u005cu0024{SHOP}\"}"}')
    assert json.loads(bodies[0]["body"])["at"] == "${SHOP}"


@pytest.mark.parametrize(
    ("template", "cause"), [('{"q": "Is {{txet}}?"}', "unknown"), ('{"a {{text}}": 1}', "as a key")]
)
def test_a_placeholder_that_cannot_be_filled_is_refused(desk, serve, template, cause):
    with pytest.raises(verifier.InputError, match=cause):
        sent(desk, serve, template)


@pytest.mark.slow_except("homeowner")
@pytest.mark.parametrize("echo", ["homeowner", "positive_class"])
def test_a_word_beside_a_score_is_not_the_label(desk, serve, echo):
    def say(label):
        return json.dumps({echo: "sad", "probability": 0.1 + 0.8 * (label == "very glad")})

    keys = 'label_path = "$.said"\ndecision = "threshold:0.5"'
    assert [each["label"] for each in predictions(desk, serve, say, keys)] == list(TEXTS.values())
    assert all("error" in each for each in predictions(desk, serve, say))


def test_a_probability_that_is_printed_as_1_is_no_label():
    assert read_csv("1,2.3e-09\n0.2,0.8\n1,0.8").answers(3) == [
        [1, 2.3e-9],
        [0.2, 0.8],
        {"label": 1, "score": 0.8},
    ]
