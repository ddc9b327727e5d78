"""Suites against MLServer and MLflow themselves. Each has an environment of its own: `make servers`."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.suites import TABLE, people, write_table

ROOT = Path(__file__).parents[4]
TRAINING = """
import json, sys
import joblib, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

table = pd.read_csv("train.csv")
inputs = table.drop(columns="outcome")
labels = table["outcome"].where((table["sex"] == "male") | (table["age"] > 60), "bad")
categories, amounts = ["sex", "band", "region"], ["age", "income", "debt"]
columns = make_column_transformer((OneHotEncoder(), categories), (SimpleImputer(), amounts))
named = make_pipeline(columns, DecisionTreeClassifier(max_depth=6, random_state=0)).fit(inputs, labels)
numbers = table[["age", "income"]].to_numpy()
matrix = DecisionTreeClassifier(max_depth=4, random_state=0).fit(numbers, (table["outcome"] == "good") * 1)
expected = {"named": named.predict(inputs).tolist(), "matrix": matrix.predict(numbers).tolist()}
json.dump(expected, open("expected.json", "w"))
if sys.argv[1] == "mlflow":
    import mlflow.sklearn
    from mlflow.models import infer_signature

    options = {"pip_requirements": [], "serialization_format": "cloudpickle"}
    mlflow.sklearn.save_model(named, "model", signature=infer_signature(inputs, labels), **options)
else:
    joblib.dump(named, "named/model.joblib")
    joblib.dump(matrix, "matrix/model.joblib")
    joblib.dump(named, "declared/model.joblib")
    expected["declared"] = expected["named"]
    json.dump(expected, open("expected.json", "w"))
"""
PROPERTIES = """
[properties.correctness]
[properties.individual_discrimination]
protected = ["sex"]
cases = 200
[properties.group_discrimination]
protected = ["sex"]
"""
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "OTEL_SDK_DISABLED": "true"}


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def trained(server):
    """The environment to run the server in, and what its models answer on the training rows."""
    programs = ROOT / f".venv-{server}/bin"
    if not (programs.parent / ".installed").exists():
        pytest.skip(f"needs {server} itself; run `make servers`")
    environment = os.environ | QUIET | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["python", "-c", TRAINING, server], env=environment, check=True)
    return environment, json.loads(Path("expected.json").read_text())


@contextmanager
def running(command, environment, ready):
    with (
        open("server.log", "w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_up(ready):
                assert process.poll() is None, Path("server.log").read_text()
                assert time.monotonic() < deadline, Path("server.log").read_text()
                time.sleep(0.2)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_up(addresses):
    with suppress(httpx.HTTPError):
        return all(httpx.get(each, trust_env=False).is_success for each in addresses)
    return False


def check_named(desk, model, expected):
    runs = desk.collect(PROPERTIES, model=model).runs
    assert [(run.status, run.cases.errored) for run in runs] == [
        ("inconclusive", 0),
        ("failed", 0),
        ("failed", 0),
    ], runs
    assert "one at a time" not in str([run.notes for run in runs])
    assert [
        case["predictions"][0]["label"] for case in desk.cases() if case["property"] == "correctness"
    ] == expected


@pytest.mark.slow
def test_mlflow(desk):
    environment, expected = trained("mlflow")
    (port,) = free_ports(1)
    command = f"mlflow models serve --model-uri model --env-manager local --host 127.0.0.1 --port {port}"
    with running(command.split(), environment, [f"http://127.0.0.1:{port}/ping"]):
        url = f'url = "http://127.0.0.1:{port}/invocations"\n'
        check_named(desk, url + 'preset = "mlflow"', expected["named"])
        check_named(
            desk,
            url + """template = '{"dataframe_records": {{records}}}'\nlabel_path = "$.predictions[*]" """,
            expected["named"],
        )
        rows = people(200)
        rows[77]["region"] = "abroad"
        write_table("train.csv", rows)
        desk.run("correctness", model=url + 'preset = "mlflow"')
        assert [case["number"] for case in desk.cases() if case["outcome"] == "errored"] == [78]


@pytest.mark.slow
def test_mlserver(desk):
    columns = {
        "sex": "BYTES",
        "age": "INT32",
        "band": "BYTES",
        "region": "BYTES",
        "income": "FP64",
        "debt": "FP32",
    }
    declared = [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in columns.items()]
    for name in ("named", "matrix", "declared"):
        Path(name).mkdir()
        settings = {
            "name": name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "model.joblib"},
            "inputs": declared if name == "declared" else [],
        }
        Path(name, "model-settings.json").write_text(json.dumps(settings))
    environment, expected = trained("mlserver")
    port, grpc = free_ports(2)
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": grpc,
        "parallel_workers": 0,
        "metrics_endpoint": None,
    }
    Path("settings.json").write_text(json.dumps(settings))
    models = f"http://127.0.0.1:{port}/v2/models"
    with running(["mlserver", "start", "."], environment, [f"{models}/{name}/ready" for name in expected]):
        check_named(desk, f'url = "{models}/named/infer"\npreset = "mlserver"', expected["named"])
        model = f'url = "{models}/declared/infer"\npreset = "mlserver"'
        check_named(desk, model, expected["declared"])
        assert '"datatype": "INT32"' in desk.verify("test suite.toml --dry-run").out
        subject = TABLE + 'columns = ["age", "income"]\nrelabel = { good = 1, bad = 0 }'
        run = desk.run(
            "correctness",
            "min = 0.7",
            subject=subject,
            model=f'url = "{models}/matrix/infer"\npreset = "open-inference"',
        )
        assert run.status == "passed"
        assert [case["predictions"][0]["label"] for case in desk.cases()] == expected["matrix"]
