"""Testers from a package and from a service, beginning with the two examples."""

import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest

import verifier
from tests.suites import Reply, fair, labelling

EXAMPLES = Path(__file__).parents[4] / "examples"
RISING = 'rising = "income"\nfavourable = "good"'
DECLARED = {"schema": 1, "name": "own", "subject": "tabular", "description": "Anything."}


def install(points, folder):
    """As pip would."""
    Path("site/own-1.0.dist-info").mkdir(parents=True)
    Path("site/own-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: own\nVersion: 1.0\n")
    lines = [
        line
        for group, named in points.items()
        for line in (f"[{group}]", *(f"{name} = {value}" for name, value in named.items()))
    ]
    Path("site/own-1.0.dist-info/entry_points.txt").write_text("\n".join(lines))
    sys.path += [str(Path("site").resolve()), str(folder)]


@pytest.fixture
def own(desk):
    """A package's tester, whose parts a test replaces."""
    install({"probverify.testers": {"own": "under_test", "broken": "no_such_module"}}, ".")
    desk.module.declaration = DECLARED
    desk.module.generate = lambda task, data, predict: [
        {"samples": [row]} for row in data["data"]["samples"][:30]
    ]
    desk.module.judge = lambda task, cases: [{"outcome": "passed"}] * len(cases)
    return desk.module


def test_the_example_package(desk):
    folder = EXAMPLES / "tester-package"
    install(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"], folder)
    assert desk.run("monotonicity", RISING).status == "passed"
    run = desk.run("monotonicity", RISING, lambda row: "bad" if row["income"] > 60 else fair(row))
    assert (run.status, run.metrics["least_rise"] > 0) == ("failed", True)
    assert desk.verify("runs export").out.count(",good\n") == run.cases.failed
    assert "package own" in desk.verify("testers list").out
    assert "least_rise" in desk.verify("testers list monotonicity").out


@pytest.mark.slow
def test_the_example_service(desk, store):
    desk.store = store
    with subprocess.Popen(
        [sys.executable, EXAMPLES / "tester-service/missing_values.py"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert desk.verify(f"testers add {process.stdout.readline().strip()}").status == 0
            assert [
                desk.run("missing_values", f'optional = ["{name}"]').status for name in ("region", "debt")
            ] == ["passed", "failed"]
        finally:
            process.kill()
    assert desk.run("missing_values", 'optional = ["debt"]').status == "error"
    assert desk.verify("testers remove missing_values").status == 0
    assert "Without debt" in desk.verify("runs show 2").out
    with pytest.raises(verifier.InputError, match="no such property"):
        desk.run("missing_values", 'optional = ["debt"]')


def test_a_service_gets_predictions_but_not_the_model_or_its_secret(desk, serve, monkeypatch):
    monkeypatch.setenv("TOKEN", "of-the-model")
    model = serve(labelling(fair))

    def respond(request):
        if request.path != "/generate":
            return (
                DECLARED
                if request.path == "/declaration"
                else [{"outcome": "passed"}] * len(request.body["cases"])
            )
        rows = request.body["data"]["data"]["samples"][:50]
        if "predictions" not in request.body:
            return {"predict": rows, "state": "asked"}
        assert request.body["state"] == "asked"
        return {
            "cases": [
                {"samples": [row]}
                for row, each in zip(rows, request.body["predictions"], strict=True)
                if each["label"] == "good"
            ]
        }

    service = serve(respond)
    desk.verify(f"testers add {service.url}")
    run = desk.run("own", model=model.model('headers = { Authorization = "${TOKEN}" }'))
    assert (run.status, run.cases.passed) == (
        "passed",
        list(map(fair, model.requests[0].body["records"])).count("good"),
    )
    assert not any(word in repr(service.requests) for word in ("of-the-model", "TOKEN", model.url))


@pytest.mark.parametrize(
    ("reply", "flags", "status"),
    [
        (DECLARED | {"name": "correctness"}, "", 2),
        (DECLARED | {"name": "<b>"}, "", 4),
        (DECLARED | {"schema": 2}, "", 4),
        (Reply("", 404), "", 4),
        (DECLARED, "--http-header 'Authorization: Bearer written-out'", 2),
    ],
)
def test_a_service_that_cannot_be_used_is_not_registered(desk, serve, reply, flags, status):
    done = desk.verify(f"testers add {serve(lambda _: reply).url} {flags}")
    assert (done.status, len(done.err.splitlines()), Path(".verify").exists()) == (status, 1, False)


@pytest.mark.slow_except("generate-<lambda>0")
@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("generate", lambda *_: 1 / 0),
        ("generate", lambda *_: [{"samples": [{"other": 1}]}]),
        ("generate", lambda *_: [{"samples": []}]),
        ("judge", lambda task, cases: [{"outcome": "passed"}]),
        ("judge", lambda task, cases: [True] * len(cases)),
        ("judge", lambda *_: sys.exit(0)),
    ],
)
def test_a_tester_that_breaks_is_an_error_of_its_own_run_alone(desk, own, step, function):
    setattr(own, step, function)
    runs = desk.collect("[properties.own]\n[properties.correctness]\nmin = 1").runs
    assert [run.status for run in runs] == ["error", "passed"]
    assert f"failed in {step}" in runs[0].message


def test_no_cases_are_no_pass(desk, own):
    own.generate = lambda *_: []
    assert desk.run("own").status == "inconclusive"


def test_a_package_that_cannot_be_loaded_harms_no_other(desk, own):
    assert desk.run("own").status == "passed"
    assert "no_such_module" in desk.verify("testers list").out
    with pytest.raises(verifier.InputError, match="cannot be loaded"):
        desk.run("broken")


def test_a_metric_that_a_tester_gains_is_added_to_its_old_runs(desk, own):
    desk.run("own")
    own.declaration, own.measure = (
        DECLARED | {"metrics": [{"name": "rows"}]},
        lambda task, cases: {"rows": len(cases)},
    )
    assert desk.verify("runs measure --json").json["runs"] == [{"property": "own", "metrics": {"rows": 30}}]


def test_testers_run_at_the_same_time(desk, own):
    asked, generate = threading.Event(), own.generate
    desk.answer(lambda row: asked.set() or fair(row))
    own.generate = lambda *arguments: generate(*arguments) if asked.wait(20) else []
    assert desk.collect("[properties.own]\n[properties.correctness]").runs[0].status == "passed"
