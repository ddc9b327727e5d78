"""The public surface, as lines. `python -m tests.surface` adds what is new to surface.txt, and removes nothing."""

import contextlib
import dataclasses
import inspect
import io
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import typer
from fastapi import FastAPI

import verifier
from verifier.cli import main
from verifier.cli.app import NAMES, application
from verifier.testing.suites import suite
from verifier.testing.suites.kinds import KINDS
from verifier.web.api import router

PINNED = Path(__file__).with_name("surface.txt")
EXAMPLES = Path(__file__).parents[1] / "examples"

_NEAR = "pendulum.onnx --delta 0.01"
_ROWS = "pendulum.onnx --data states.csv --data-scale 1/2"
_ANSWERS = {
    "robustness": f"{_NEAR} --uniform -1,1 --k 2.5 --eps 1e-9 --certificate certificate.json",
    "check": "certificate.json pendulum.onnx",
    "profile": f"{_NEAR} --uniform -1,1 --eps 0.01",
    "profile --property label": "pendulum.onnx --uniform -1,1 --decision threshold:0 --eps 0.1 --timeout 1",
    "local": f"{_ROWS} --delta 0.2 --decision threshold:0 --rows 8",
    "global": f"{_NEAR} --uniform -1,1 --decision threshold:0",
    "spec": "pendulum.onnx pendulum.vnnlib",
    "batch": f"{_NEAR} --uniform -1,1 --k 2.5 --eps 1e-9",
    "inspect": "pendulum.onnx",
    "coverage": f"{_ROWS} --prove --bounds -1,1 --unscaled --min 0.1 --reference states.csv --timeout 1",
    "generate": f"{_ROWS} --rows 2 --steps 2 --max-change 0.05 --tolerance 0.01 --out generated",
    "test": "credit/suite.toml",
    "runs list": "",
    "runs show": "",
    "runs replay": "",
    "runs compare": "",
    "testers list": "",
}
_FREE = {
    "versions",
    "operators",
    "metrics",
    "intervals",
    "parameters",
    "samples",
    "reference",
    "explanation",
    "result",
}
"""Objects whose keys come from the data, from a property or from another command."""


def python_names():
    for name in verifier.__all__:
        thing = getattr(verifier, name)
        yield f"python {name}"
        is_law = thing.__module__.startswith(
            "verifier.probability.distributions"
        )  # whose members are for the search
        if inspect.isclass(thing) and not is_law:
            fields = (
                [each.name for each in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            )
            members = [*fields, *(each for each in dir(thing) if not hasattr(Exception, each))]
            yield from (f"python {name}.{each}" for each in members if each[0] != "_")
        if inspect.isfunction(thing) or is_law:
            for place, each in enumerate(inspect.signature(thing).parameters.values()):
                position = f"{place}: " if each.kind is each.POSITIONAL_OR_KEYWORD else ""
                yield f"python {name}({position}{each.replace(annotation=each.empty)})"


def flags(command=None, words="verify"):
    command = command or typer.main.get_command(application(NAMES))
    yield f"flag {words}"
    for each in command.params:
        usage, *_ = each.get_help_record(typer.Context(command)) or [""]
        listed = re.search(r"<(.*\|.*)>", usage)
        choices = [f" {choice}" for choice in listed[1].split("|")] if listed else []
        names = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else [each.metavar]
        yield from (f"flag {words} {name}{choice}" for name in names for choice in ["", *choices])
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{words} {word}")


def routes():
    (bare := FastAPI()).include_router(router)
    description = bare.openapi()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"route {method} {path}"
            yield from (f"route {method} {path} {each['name']}" for each in operation.get("parameters", ()))
    for name, schema in description["components"]["schemas"].items():
        if not name.endswith("ValidationError") and not name.startswith("Body_"):  # FastAPI makes these up
            yield from (f"route {name}.{field}" for field in schema.get("properties", ()))


def suite_keys():
    yield from (f"key {each.name}" for each in suite.KEYS)
    for type, kind in KINDS.items():
        yield from (f"key {type} subject.{each.name}" for each in (*suite.OF_EVERY_SUBJECT, *kind.keys))
        yield from (f"key {type} model.{each.name}" for each in kind.model_keys)
        for declared in (kind.tester(name).declaration for name in kind.properties):
            yield from (f"key {type} {declared.name}.{each.name}" for each in declared.parameters)
            yield from (f"key {type} {declared.name} metric {each.name}" for each in declared.metrics)


def json_fields():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(shutil.copytree(EXAMPLES, f"{folder}/copy")),
    ):
        for command, arguments in _ANSWERS.items():
            words = f"{command} {arguments} --json".split()
            if command.startswith(("test", "runs")):
                words += ["--store", os.path.abspath("runs.sqlite")]
            with contextlib.redirect_stdout(printed := io.StringIO()):
                main(words)
            yield from (f"json {command} {path}" for path in _paths(json.loads(printed.getvalue()), ""))


def _paths(value, above):
    if isinstance(value, list):
        for each in value:
            yield from _paths(each, f"{above}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{above}.{key}"
            if key not in _FREE:
                yield from _paths(each, f"{above}.{key}")


PARTS = {"python": python_names, "flag": flags, "route": routes, "key": suite_keys, "json": json_fields}

if __name__ == "__main__":
    lines = {*PINNED.read_text().splitlines(), *(line for part in PARTS.values() for line in part())}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
