"""Suites of conversation models."""

import csv
import json
import re
import shutil
from collections import defaultdict
from itertools import count
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import verifier
from tests.suites import Reply
from verifier import InputError
from verifier.testing.store import tables
from verifier.testing.store.database import opened

EXAMPLE = Path(__file__).parents[4] / "examples/assistant"
SUBJECT = '[subject]\ntype = "conversation"\ndata = "nlu.yml"\ngate_on = "value"\n'
DIALOGS = 'dialogs = "dialogs.toml"'


@pytest.fixture(autouse=True)
def _files(desk):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)


def understood(text):
    """By first letters and digits, which no typo touches."""
    initials = "".join(word[0] for word in re.findall(r"[a-z]+", text.lower()))
    intents = {
        "ps": "transfer",
        "iw": "transfer",
        "wim": "balance",
        "hmm": "balance",
        "yp": "confirm",
        "ga": "confirm",
    }
    entities = [
        {"entity": "amount", "value": found[0], "start": found.start(), "end": found.end()}
        for found in re.finditer(r"\d+", text)
    ]
    return next((name for start, name in intents.items() if initials.startswith(start)), None), entities


def turn(text, state):
    intent, entities = understood(text)
    state.update({each["entity"]: each["value"] for each in entities})
    return {
        "intent": intent,
        "entities": entities,
        "reply": f"I have sent {state.get('amount')}",
        "context": state,
    }


def sturdy(said):
    return turn(said, dict(said.context))


def test_the_example_is_thrown_by_slips(desk):
    intent, entity, flow = verifier.run_suite("suite.toml").runs
    assert (intent.status, entity.status, flow.status) == ("passed", "passed", "failed")
    assert [intent.metrics[name] for name in ("accuracy", "out_of_scope_recall", "in_scope_accuracy")] == [
        7 / 8,
        0.5,
        1,
    ]
    assert intent.findings[0]["rows"] == [["out_of_scope", "balance", 1]]
    assert intent.metrics["flip_rate"] > 0 == flow.metrics["script_failure_rate"]
    assert (entity.metrics["eligible"], entity.metrics["entity_recall"]) == (2, 1)
    assert "Shall I send 20?" in desk.verify("runs show --report r.html").out
    assert desk.verify("runs export --property dialog_flow").out.startswith("text,intent\n")


def test_a_sturdy_model_passes_everything(desk):
    properties = "[properties.intent]\nmin = 1\nmax = { flip_rate = 0 }\n"
    properties += f"[properties.entity]\n[properties.dialog_flow]\n{DIALOGS}"
    collection = desk.collect(properties + "\n[properties.typo]", sturdy, subject=SUBJECT)
    assert [run.status for run in collection.runs] == ["passed"] * 4, collection.runs


@pytest.mark.slow_except("<lambda>-value_flip_rate")
@pytest.mark.parametrize(
    ("fault", "metric"),
    [
        (
            lambda text: [e for e in understood(text)[1] if re.search("send |transfer ", text)],
            "value_flip_rate",
        ),
        (lambda text: understood(" ".join(text.split()))[1], "span_flip_rate"),
        (lambda text: [], "flip_rate"),
    ],
)
def test_faults_of_entities(desk, fault, metric):
    run = desk.run(
        "entity", "variants = 20", lambda said: sturdy(said) | {"entities": fault(said)}, subject=SUBJECT
    )
    assert (run.status, run.metrics[metric]) == ("failed", 1)


def test_a_model_that_forgets_fails_its_script(desk):
    run = desk.run("dialog_flow", DIALOGS, lambda said: turn(said, {}), subject=SUBJECT)
    assert (run.status, run.metrics["script_failure_rate"], run.metrics["flip_rate"]) == ("failed", 1, None)
    assert (
        "turn 3 ('Go ahead'): the reply 'I have sent None' lacks 'sent 20'"
        in run.examples[0]["explanation"]["text"]
    )


def test_a_low_confidence_is_out_of_scope(desk):
    def answer(said):
        return {"intent": (intent := understood(said)[0]) or "balance", "confidence": 0.9 if intent else 0.2}

    recalls = [
        desk.run("intent", keys, answer, subject=SUBJECT).metrics["out_of_scope_recall"]
        for keys in ("", "min_confidence = 0.5")
    ]
    assert recalls == [0, 1]


def played(desk, turn, answer, name="d.json"):
    Path(name).write_text(json.dumps([[{"user": "Send 20 now", **turn}]]))
    return desk.run("dialog_flow", f'dialogs = "{name}"', lambda _: answer, subject=SUBJECT)


@pytest.mark.slow_except("sent 20-I have sent 200.-failed")
@pytest.mark.parametrize(
    ("words", "reply", "status"),
    [
        ("sent 20", "I have SENT\n20.", "passed"),
        ("sent 20", "I have sent 200.", "failed"),
        ("sent 20", "I have sent 20.50.", "failed"),
        ("000", "It is 1,000", "failed"),
        ("valid", "The card is invalid", "failed"),
        ("$20", "That is US$20, then", "passed"),
        ("東京", "明日は東京です", "passed"),
        ("20", "已转20元", "passed"),
    ],
)
def test_a_reply_must_have_whole_words(desk, words, reply, status):
    assert played(desk, {"reply": words}, {"intent": "a", "reply": reply}).status == status


@pytest.mark.slow_except("turn0-answer0-passed-d.json")
@pytest.mark.parametrize("name", ["d.json", "d.yml"])
@pytest.mark.parametrize(
    ("turn", "answer", "status"),
    [
        ({"intent": "out_of_scope"}, {"intent": None}, "passed"),
        ({"intent": None}, {"intent": "nlu_fallback"}, "passed"),
        ({"intent": None}, {"intent": {}}, "passed"),
        ({"intent": None}, {"intent": "transfer"}, "failed"),
        ({"intent": None}, {"intent": None, "error": "not loaded"}, "error"),
        ({"context": {"n": 20}}, {"intent": "a", "context": {"frames": [{"n": 20}]}}, "passed"),
        ({"context": {"n": 20}}, {"intent": "a"}, "failed"),
        ({"reply": "done"}, {"reply": "Done.", "context": {}}, "passed"),
        ({}, {"reply": "Done."}, "inconclusive"),
    ],
)
def test_what_a_turn_expects(desk, name, turn, answer, status):
    assert played(desk, turn, answer, name).status == status


def test_an_entity_without_a_value_is_its_words(desk):
    answer = {"entities": [{"entity": "n", "start": 0, "end": 2}]}
    Path("d.json").write_text(json.dumps([[{"user": "20 please", "entities": {"n": 20}}]]))
    run = desk.run(
        "dialog_flow", 'dialogs = "d.json"\nrewrites = ["typo"]', lambda _: answer, subject=SUBJECT
    )
    assert run.status == "passed"


def test_an_entity_without_a_span_is_not_rewritten(desk):
    Path("nlu.yml").write_text("- Book a flight to London please\n- Take me to Gotham tomorrow\n")

    def answer(said):
        cities = {"london": "london", "gotham": "New York"}
        return {"entities": [{"entity": "city", "value": cities[w]} for w in cities if w in said.lower()]}

    run = desk.run("entity", "variants = 30", answer, subject=SUBJECT)
    assert (run.status, run.metrics["tested"], run.metrics["skipped"]) == ("passed", 1, 1)


def test_a_line_that_is_taken_for_a_title_is_reported(desk):
    Path("a.tsv").write_text(
        "This line lacks its label\t\n" + "Send it to me now\t1\nWhat is left for me\t0\n" * 3
    )
    run = desk.run("typo", "", sturdy, subject=SUBJECT.replace("nlu.yml", "a.tsv"))
    assert "'This line lacks its label', counted as a title" in "".join(run.notes)


def test_no_intent_is_right_for_what_is_out_of_scope(desk):
    assert desk.run("correctness", "min = 1", sturdy, subject=SUBJECT).status == "passed"


def test_a_model_that_understands_nothing_is_not_steady(desk):
    properties = "[properties.typo]\n[properties.intent]\nmax = { flip_rate = 0 }"
    collection = desk.collect(properties, lambda _: {"intent": "nlu_fallback"}, subject=SUBJECT)
    assert [run.status for run in collection.runs] == ["inconclusive"] * 2


def test_a_secret_is_struck_from_entities_and_context_but_still_carried(desk, serve, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "s3cr3t-of-the-bot")
    server = serve(
        lambda _: {
            "intent": "transfer",
            "entities": [{"entity": secret, "value": {"token": secret}, "start": 0, "end": 1}],
            "context": {"amount": secret},
        }
    )
    model = f"url = '{server.url}'\nheaders = {{ Authorization = 'Bearer ${{TOKEN}}' }}\n"
    model += """template = '{"text": {{text}}, "state": {{context}}}'"""
    desk.write(f"[properties.entity]\n[properties.dialog_flow]\n{DIALOGS}", subject=SUBJECT, model=model)
    lines = ("test suite.toml --dry-run", "test suite.toml", "runs export --json --all")
    shown = "".join(desk.verify(line).out for line in lines)
    assert secret not in shown
    assert "${TOKEN}" in shown
    assert not any(secret.encode() in file.read_bytes() for file in Path(".verify").glob("store*"))
    assert {"amount": secret} in [request.body["state"] for request in server.requests]


def test_a_misspelt_assistant_is_recognised(desk):
    with pytest.raises(InputError, match="did you mean 'rasa'"):
        desk.run("intent", subject=SUBJECT, model="url = 'http://127.0.0.1'\npreset = 'rassa'")


def test_one_text_may_get_a_bare_ranking(desk, serve):
    server = serve(lambda _: [{"label": "confirm", "score": 0.1}, {"label": "balance", "score": 0.9}])
    model = f"url = '{server.url}'\ntemplate = '{{{{text}}}}'"
    run = desk.run("typo", subject=SUBJECT.replace("conversation", "text"), model=model)
    assert run.cases.passed == 8
    assert run.message.endswith("every sample got 'balance'")


def rasa():
    states = defaultdict(dict)

    def respond(request):
        if request.path == "/bot/model/parse?token=t0ken":
            intent, entities = understood(request.body["text"])
            return {
                "text": request.body["text"],
                "intent": {"name": intent or "nlu_fallback", "confidence": 1},
                "entities": entities,
            }
        assert request.path == "/bot/webhooks/rest/webhook?token=t0ken"
        said = turn(request.body["message"], states[request.body["sender"]])
        return [{"recipient_id": request.body["sender"], "text": said["reply"]}, {"image": "x"}]

    return respond


def watson(request):
    said = turn(
        request.body["input"]["text"], request.body.get("context", {"skills": {"main": {}}})["skills"]["main"]
    )
    output = {
        "intents": [{"intent": said["intent"], "confidence": 1}] * bool(said["intent"]),
        "entities": [
            {"entity": e["entity"], "value": e["value"], "location": [e["start"], e["end"]]}
            for e in said["entities"]
        ],
        "generic": [{"response_type": "text", "text": said["reply"]}],
    }
    return {"output": output, "context": {"skills": {"main": said["context"]}}}


def watson_1(request):
    reply = watson(request)
    return reply | {name: reply["output"].pop(name) for name in ("intents", "entities")}


BY_PATHS = """template = '{"input": {"text": {{text}}}, "context": {{context}}}'
label_path = "$.output.intents[0].intent"
entities_path = "$.output.entities"
reply_path = "$.output.generic[*].text"
context_path = "$.context"
"""


@pytest.mark.slow_except("<lambda>-/message-keys4")
@pytest.mark.parametrize(
    ("respond", "path", "keys"),
    [
        (rasa(), "/bot?token=t0ken", 'preset = "rasa"'),
        (rasa(), "/bot/model/parse?token=t0ken", 'preset = "rasa"'),
        (watson, "/message", 'preset = "watson-assistant"'),
        (watson_1, "/message", 'preset = "watson-assistant"'),
        (lambda r: watson(r._replace(body={k: v for k, v in r.body.items() if v})), "/message", BY_PATHS),
    ],
)
def test_servers(desk, serve, respond, path, keys):
    if "rasa" in keys:
        Path("dialogs.toml").write_text(
            Path("dialogs.toml").read_text().replace(", context = { amount = 20 }", "")
        )
    properties = f"[properties.intent]\nmin = 1\n[properties.entity]\n[properties.dialog_flow]\n{DIALOGS}"
    collection = desk.collect(
        properties, subject=SUBJECT, model=f"url = '{serve(respond).url}{path}'\n{keys}"
    )
    assert [run.status for run in collection.runs] == ["passed"] * 3, collection.runs
    assert desk.verify("test suite.toml --dry-run").status == 0


def test_a_turn_that_got_no_answer_is_never_said_twice_in_one_conversation(desk, serve):
    heard, numbers = defaultdict(list), count(1)

    def respond(request):
        heard[request.body["id"]].append(request.body["text"])
        return Reply("down", 500) if next(numbers) % 7 == 0 else turn(request.body["text"], {"amount": 20})

    model = (
        f"url = '{serve(respond).url}'\nconcurrency = 1\n"
        + """template = '{"text": {{text}}, "id": {{conversation_id}}}'"""
    )
    assert desk.run("dialog_flow", DIALOGS, subject=SUBJECT, model=model).status == "passed"
    assert all(len(set(texts)) == len(texts) for texts in heard.values())
    assert {len(texts) for texts in heard.values()} > {3}


def test_without_state_dialogs_do_not_apply(desk, serve):
    model = f"url = '{serve(list).url}'\ntemplate = '{{{{texts}}}}'"
    assert desk.run("dialog_flow", DIALOGS, subject=SUBJECT, model=model).status == "inconclusive"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({}, "has no dialogs"),
        ([{"turns": []}], "from 1 to 200 turns"),
        ([["hi", {"user": "a", "intnet": "b"}]], "dialog 1: turn 2: unknown key 'intnet'"),
        ([[{"user": "a", "entities": {"x": [1]}}]], "must hold texts or numbers"),
        ([[{"user": "a", "reply": " "}]], "reply is blank"),
        ([[{"user": "a", "reply": "no", "bot": "yes"}]], "under two names"),
    ],
)
def test_bad_scripts_are_refused(desk, script, cause):
    Path("d.json").write_text(json.dumps(script))
    with pytest.raises(InputError, match=cause):
        desk.run("dialog_flow", 'dialogs = "d.json"', subject=SUBJECT)


@pytest.mark.slow
@pytest.mark.usefixtures("language")
def test_a_banking77_model_over_http(desk, serve, shared):
    folder = shared / "data/blackbox/intent"
    with (folder / "banking77-train.csv").open(newline="") as file:
        texts, intents = zip(*list(csv.reader(file))[1:], strict=True)
    model = make_pipeline(TfidfVectorizer(), MultinomialNB(alpha=0.05)).fit(texts, intents)
    server = serve(
        lambda request: {"intent": {"name": model.predict([request.body["text"]])[0]}, "entities": []}
    )
    subject = f'[subject]\ntype = "conversation"\ndata = "{folder}/banking77-train.csv"\n'
    subject += f'test_data = "{folder}/banking77-test.csv"'
    keys = 'cases = 100\nmin = 0.7\nrewrites = ["typo", "adjective", "tense", "voice"]'
    run = desk.run("intent", keys, subject=subject, model=f"url = '{server.url}'\npreset = 'rasa'")
    assert (run.status, run.metrics["texts"]) == ("passed", 100)
    assert 0.05 < run.metrics["flip_rate"] < 0.6
    assert {kind for case in desk.cases() for kind in case["reference"]["rewrites"]} == {
        "typo",
        "adjective",
        "tense",
        "voice",
    }


@pytest.mark.slow_except("-intents-2")
@pytest.mark.parametrize(
    ("properties", "change", "number"),
    [
        ("[properties.intent]", None, 1),
        ("", "intents", 2),
        ("[properties.entity]", "entities", 2),
        ("", "scripts", 2),
    ],
)
def test_only_the_same_dialogs_with_the_same_model_are_resumed(desk, properties, change, number):
    desk.collect(f"{properties}\n[properties.dialog_flow]\n{DIALOGS}", sturdy, subject=SUBJECT)
    with opened(None) as database, database.writing() as connection:  # as if killed just before its end
        connection.execute(tables.collections.update().values(finished=False))
        connection.execute(tables.runs.update().values(stage="executing", status=None))
    if change == "intents":
        desk.answer(lambda said: sturdy(said) | {"intent": "balance"})
    elif change == "entities":
        desk.answer(lambda said: sturdy(said) | {"entities": []})
    elif change == "scripts":
        Path("dialogs.toml").write_text('[[dialogs]]\nturns = [{ user = "Go ahead", reply = "never said" }]')
    collection = verifier.run_suite("suite.toml")
    assert (collection.collection, collection.runs[-1].status) == (number, "failed" if change else "passed")
