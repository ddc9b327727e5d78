"""Models behind HTTP: what is sent, how replies are read, and what happens when they go wrong."""

import json
import logging
import random
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

import verifier
from tests.suites import IN_PYTHON, TABLE, Reply, fair, labelling, people, write_table

EXACT = "min = { accuracy = 1 }"
SECRET = "s3cr3t/with+signs=0123456789"


def test_placeholders_become_values_that_no_cell_can_break_out_of(desk, serve):
    rows = [
        {"note": text, "size": size, "outcome": "good"}
        for text, size in (('"}, {{count}} \\ ${HOME}', 1.5), ("é\n\u2028é", None))
    ]
    write_table("train.csv", rows)
    server = serve(lambda request: ["good"] * request.body["n"])
    template = (
        '{"a": {{records}}, "b": "{{rows}}", "c": {{ columns }}, "d": [{{column.size}}], "n": {{count}}}'
    )
    assert desk.run("correctness", model=f"url = '{server.url}'\ntemplate = '{template}'").cases.passed == 2
    records = [{"note": row["note"], "size": row["size"]} for row in rows]
    expected = {
        "a": records,
        "b": [list(each.values()) for each in records],
        "c": ["note", "size"],
        "d": [[1.5, None]],
        "n": 2,
    }
    assert server.requests[0].body == expected


@pytest.mark.slow_except("-<lambda>")
@pytest.mark.parametrize(
    ("keys", "reply"),
    [
        (
            'label_path = "$.out[*].is"\nconfidence_path = "$.out[*].p"',
            lambda labels: {"out": [{"is": each, "p": 0.75} for each in labels]},
        ),
        (
            'confidence_path = "$.p[*]"',
            lambda labels: {"p": [[0.25, 0.75] if each == "good" else [0.75, 0.25] for each in labels]},
        ),
        (
            'confidence_path = "$.p"\nclasses = ["good", "bad"]',
            lambda labels: {"p": [[0.75, 0.25] if each == "good" else [0.25, 0.75] for each in labels]},
        ),
        ('confidence_path = "$[*]"', lambda labels: [{each: 0.75, "other": 0.25} for each in labels]),
        ("", lambda labels: {"predictions": [{"label": each, "score": 0.75} for each in labels]}),
    ],
)
def test_labels_and_confidences_are_found_by_their_paths(desk, serve, keys, reply):
    server = serve(lambda request: reply(list(map(fair, request.body))))
    assert (
        desk.run(
            "correctness", EXACT, model=f"url = '{server.url}'\ntemplate = '{{{{records}}}}'\n{keys}"
        ).status
        == "passed"
    )
    assert {case["predictions"][0]["confidence"] for case in desk.cases()} == {0.75}


@pytest.mark.slow_except("<lambda>0")
@pytest.mark.parametrize(
    "spoil",
    [
        lambda labels: {"labels": labels[:-1]},
        lambda labels: {"labels": [*labels, "good"]},
        lambda labels: {"labels": []},
        lambda labels: {"labels": [None] * len(labels)},
        lambda labels: {"labels": [{"a": 1}] * len(labels)},
        lambda labels: {"labels": [[0.4, 0.6]] * len(labels)},
        lambda labels: {"labels": [0.37] * len(labels)},
        lambda labels: {"labels": [float("nan")] * len(labels)},
        lambda labels: {"labels": "good"},
        lambda labels: {"error": "not ready"},
        lambda labels: Reply(b"<html>Sign in</html>"),
        lambda labels: Reply(b""),
    ],
)
def test_a_reply_of_the_wrong_length_or_shape_never_passes(desk, serve, spoil):
    server = serve(lambda request: spoil(["good"] * len(request.body["records"])))
    desk.write(
        '[properties.correctness]\nmin = 0\n[properties.individual_discrimination]\nprotected = ["sex"]',
        model=server.model(),
    )
    done = desk.verify("test suite.toml --json")
    assert done.status == 4
    assert [(run["status"], run["cases"]["passed"]) for run in done.json["runs"]] == [("error", 0)] * 2
    assert "internal" not in done.out


@pytest.mark.slow_except("400")
@pytest.mark.parametrize("status", [400, 422, 500])
def test_halving_finds_the_bad_rows_and_keeps_the_others(desk, serve, status):
    bad = [people(1500)[place]["income"] for place in (17, 900)]
    answer = labelling(fair)
    server = serve(
        lambda request: (
            Reply("no", status)
            if any(row["income"] in bad for row in request.body["records"])
            else answer(request)
        )
    )
    run = desk.run("correctness", EXACT, model=server.model("retries = 2"))
    expected = [number for number, row in enumerate(people(1500), 1) if row["income"] in bad]
    assert (run.status, run.cases.errored, run.cases.passed) == ("error", len(expected), 1500 - len(expected))
    assert [example["number"] for example in run.examples] == expected
    assert len(server.requests) < 25 * len(expected) + 20


@pytest.mark.slow
def test_with_one_request_in_five_going_wrong_every_case_counts_once(desk, serve, store):
    rng, answer, faults = random.Random(0), labelling(fair), Counter()

    def respond(request):
        fault = rng.choice(["500", "429", "503", "hang", "drop"]) if rng.random() < 0.2 else None
        faults[fault] += 1
        if fault == "hang":
            server.closing.wait(5)
        if fault is None or not fault.isdigit():
            return None if fault == "drop" else answer(request)
        return Reply("later", int(fault), [("Retry-After", "0")] * (fault == "429"))

    server, desk.store = serve(respond), store
    run = desk.run("correctness", EXACT, model=server.model("batch_size = 8\ntimeout = 0.5\nconcurrency = 8"))
    assert len(faults) == 6
    assert (run.status, run.cases.passed) == ("passed", 1500)
    assert [(case["number"], case["predictions"][0]["label"]) for case in desk.cases()] == list(
        enumerate(map(fair, people(1500)), 1)
    )


@pytest.mark.slow
def test_retry_after_is_obeyed(desk, serve):
    times, answer = [], labelling(fair)

    def respond(request):
        times.append(time.monotonic())
        return Reply("", 429, [("Retry-After", "1")]) if len(times) == 1 else answer(request)

    assert desk.run("correctness", "cases = 5", model=serve(respond).model()).cases.passed == 5
    assert times[1] - times[0] >= 1


@pytest.mark.slow
def test_batches_concurrency_and_rate_are_limited_for_all_runs_together(desk, serve):
    lock, answer, under_way, most = threading.Lock(), labelling(fair), 0, 0

    def respond(request):
        nonlocal under_way, most
        with lock:
            under_way += 1
            most = max(most, under_way)
        time.sleep(0.05)
        with lock:
            under_way -= 1
        return answer(request)

    server = serve(respond)
    desk.collect(
        '[properties.correctness]\n[properties.group_discrimination]\nprotected = ["sex"]',
        model=server.model("batch_size = 100\nconcurrency = 3"),
    )
    assert (most, max(len(request.body["records"]) for request in server.requests)) == (3, 100)
    start = time.monotonic()
    desk.run("correctness", model=serve(answer).model("batch_size = 100\nrate = 20"))
    assert time.monotonic() - start >= 14 / 20


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("who?", 401), "credentials"),
        (Reply("", 404), "check the url"),
        (Reply("oops", 500), "every request"),
        (Reply("bad", 400), "every request"),
    ],
)
def test_a_model_that_is_down_ends_the_run_soon(desk, serve, reply, cause):
    server = serve(lambda request: reply)
    run = desk.run("correctness", EXACT, model=server.model("retries = 2"))
    assert (run.status, run.finished) == ("error", False)
    assert cause in run.message
    assert len(server.requests) < 200


def test_a_redirect_is_not_followed(desk, serve):
    other = serve(labelling(fair))
    run = desk.run(
        "correctness", model=serve(lambda request: Reply("", 307, [("Location", other.url)])).model()
    )
    assert ("redirects" in run.message, other.requests) == (True, [])


@pytest.mark.parametrize("written", ["${TOKEN}", SECRET])
def test_a_secret_reaches_the_model_and_nothing_else(desk, serve, monkeypatch, caplog, written):
    monkeypatch.setenv("TOKEN", SECRET)
    caplog.set_level(logging.INFO)
    numbers, answer = count(), labelling(fair)

    def echo(request):
        said = f"{request.path} {request.headers['Authorization']}"
        return [Reply(said, 400), {"said": said}, answer(request)][min(next(numbers) % 9, 2)]

    server = serve(echo)
    model = server.model(f'headers = {{ Authorization = "Bearer {written}" }}\nbatch_size = 1').replace(
        "/predict", f"/predict?key={written}"
    )
    desk.write("[properties.correctness]\ncases = 30", model=model)
    lines = [
        "test suite.toml --dry-run",
        "test suite.toml --report r.html --junit r.xml",
        "runs show --json",
        "runs list",
        "runs export --json --all",
    ]
    printed = [text for line in lines for text in desk.verify(line)[1:]]
    assert server.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert "status 400" in printed[2]
    kept = [
        path.read_bytes().decode("latin-1")
        for path in (Path("r.html"), Path("r.xml"), *Path(".verify").iterdir())
    ]
    assert not any("0123456789" in text for text in (*printed, *kept, caplog.text))


def test_a_secret_that_is_not_set_is_refused_before_anything_is_stored(desk, serve, monkeypatch):
    monkeypatch.delenv("TOKEN", raising=False)
    with pytest.raises(verifier.InputError, match="TOKEN is not set"):
        desk.run(
            "correctness",
            model=serve(labelling(fair)).model('headers = { Authorization = "Bearer ${TOKEN}" }'),
        )
    assert not Path(".verify").exists()


def test_a_dry_run_shows_one_request_and_stores_nothing(desk, serve):
    server = serve(labelling(lambda row: 1))
    desk.write("[properties.correctness]", subject=TABLE, model=server.model())
    done = desk.verify("test suite.toml --dry-run")
    request = server.requests[0]
    assert done.status == 0
    assert all(
        text in done.out
        for text in (
            json.dumps(request.body),
            '{"labels": [1, 1]}',
            '{"label": 1}',
            "the model says 1",
        )
    )
    assert not Path(".verify").exists()
    server.respond = lambda _: {"answer": 1}
    done = desk.verify("test suite.toml --dry-run")
    assert (done.status, "matches nothing" in done.out) == (4, True)


@pytest.mark.parametrize(
    "item", [{"error": "not loaded"}, {"detail": "not loaded"}, {"label": "bad", "error": "not loaded"}]
)
def test_an_error_in_the_place_of_an_answer_is_no_label(desk, item):
    run = desk.run("individual_discrimination", 'protected = ["sex"]', lambda row: item)
    assert (run.status, run.cases.passed, "not loaded" in run.message) == ("error", 0, True)


def test_classes_never_make_two_answers_one_label(desk):
    def run(classes):
        model = f"{IN_PYTHON}\nclasses = {classes}"
        return desk.run("correctness", EXACT, lambda row: int(fair(row) == "good"), model=model)

    assert run(["bad", "good"]).status == "passed"
    assert run([1, 2]).cases.errored == sum(row["outcome"] == "bad" for row in people(1500))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        'url = "${ADDRESS}"\npreset = "mlflow"',
        'url = "URL"\npreset = "mlflow"\nheaders = { Authorization = "${HEADER}" }',
        """url = "URL"\ntemplate = '{"api_key": "KEY", "rows": {{rows}}}'""",
    ],
)
@pytest.mark.parametrize("is_cut", [False, True])
def test_no_part_of_a_secret_is_kept(desk, serve, monkeypatch, model, is_cut):
    secret = "sk-" + "0123456789" * 8
    server = serve(lambda _: [{"a": secret, "b": 1}] * 2 if is_cut else Reply(f"wrong key {secret}", 401))
    monkeypatch.setenv("ADDRESS", f"{server.url}/predict?key={secret}")
    monkeypatch.setenv("HEADER", f"Bearer {secret}")
    desk.write(
        "[properties.correctness]\ncases = 2", model=model.replace("URL", server.url).replace("KEY", secret)
    )
    done = [desk.verify(f"test suite.toml {flag}") for flag in ("--dry-run", "--json")]
    assert [each.status for each in done] == [4, 4]
    assert secret in str(server.requests[-1])
    kept = [path.read_bytes() for path in Path(".verify").iterdir()]
    assert "sk-0123" not in str([done, kept])
