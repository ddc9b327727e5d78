"""Builds the test oracle of `generate_tests`, which says whether a model's answer is wrong."""

import os
from typing import Any

import numpy as np

from frontends.data.dataset import Examples
from frontends.data.messages import counted, listed
from frontends.data.reader import read_labels
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api.requests.neurons import GenerationRequest
from verifier.generation.classes import class_numbers, quantities
from verifier.generation.oracles import Labels, Oracle, Values
from verifier.properties.labels.decision import Decision


class OracleBuilder:
    """Makes the oracle that tells which generated inputs expose a fault, and records its settings."""

    def __init__(self, request: GenerationRequest, decision: str | None) -> None:
        self._kind, tolerance = request.oracle, request.tolerance
        self._labels, self._classes, self._encoding = request.labels, request.classes, request.encoding
        decision = decision or (None if tolerance else "argmax")
        self.record: dict[str, Any] = {
            "tolerance": tolerance,
            "decision": decision,
            "classes": None,
            "labels": None,
        }
        self.notes: list[str] = []

    def oracle(self, networks: list[Network], examples: Examples, first_outputs: Array) -> Oracle:
        several, outputs = len(networks) > 1, networks[0].output_size
        labelled = self._labels is not None or self._classes is not None
        default = "labels" if labelled else "models" if several else "self"
        kind = self.record["oracle"] = self._kind or default
        if labelled and kind != "labels":
            raise InputError(f"--oracle {kind} uses no labels; leave out --labels and --classes")
        if kind != "labels" and several != (kind == "models"):
            needed = "one model" if several else "two models or more"
            raise InputError(f"--oracle {kind} needs {needed}; choose another")
        labels = self._table(examples) if kind == "labels" else None
        if (tolerance := self.record["tolerance"]) is not None:
            expected = None if labels is None else quantities(labels, outputs)
            return Values(networks, first_outputs if kind == "self" else expected, tolerance)
        if outputs == 1 and self.record["decision"] == "argmax":
            raise InputError(
                "the model has a single output; say when an answer is wrong, with --tolerance T for a quantity, or "
                "--decision threshold:T for a class"
            )
        decision = Decision.parse(self.record["decision"], outputs)
        expected = decision.guess(first_outputs) if kind == "self" else None
        if labels is not None:
            expected, names = class_numbers(labels, max(outputs, 2), self._classes)
            self.record["classes"] = names
            if names is not None and self._classes is None:
                order = listed(names)
                self.notes.append(f"The classes were taken to be in sorted order ({order}). See --classes.")
        return Labels(networks, expected, decision)

    def _table(self, examples: Examples) -> Array:
        if isinstance(self._labels, str | os.PathLike):
            labels, sha256 = read_labels(path := os.fspath(self._labels), examples.count, self._encoding)
            self.record["labels"] = {"name": path, "sha256": sha256}
        elif self._labels is not None:
            try:
                labels = np.asarray(self._labels)
            except ValueError:
                raise InputError("the labels are not an array; give one for each row of the data") from None
        elif examples.labels is not None:
            labels = examples.labels()
        else:
            raise InputError(
                f"{examples.source} has no labels; give --labels FILE, or for a table --label COLUMN"
            )
        if labels.shape[:1] != (examples.count,) or not labels.size:
            raise InputError(
                f"found {counted(len(np.atleast_1d(labels)), 'label')} for {counted(examples.count, 'row')} of "
                f"{examples.source}; give one for each"
            )
        return (labels.astype(str) if labels.dtype.hasobject else labels).reshape(examples.count, -1)


def own_rule(networks: list[Network]) -> str | None:
    """Return the shared rule, such as "argmax", behind the models' label outputs. None if no model outputs a label."""
    own = [(each.name, each._decision) for each in networks if each._decision is not None]
    rules = {"argmax" if each._decision is None else each._decision.rule for each in networks}
    if own and (None in rules or len(rules) > 1):
        name, decision = min(own, key=lambda each: each[1].rule is not None)
        raise InputError(
            f"{name} gives its own label in the output '{decision.output}', and no one rule on the scores is known to "
            "reproduce the labels; state one with --decision, or compare the scores with --tolerance"
        )
    return rules.pop() if own else None
