"""Validates a suite's tables: their keys and types, and that they name only what the server's policy allows."""

from collections.abc import Mapping, Sequence
from typing import Any

from frontends.spelling import check_keys
from verifier.testing.blackbox import gates
from verifier.testing.blackbox.parameters import Parameter
from verifier.testing.blackbox.tester import Declaration
from verifier.testing.suites.kinds import KINDS
from verifier.testing.suites.testers import Testers
from verifier.web.policy import Policy
from verifier.web.workspace import Setup


class Checks:
    def __init__(self, policy: Policy, store: str) -> None:
        self._policy, self._store = policy, store

    def declarations(self, type: str) -> list[Declaration]:
        """Return the declarations of all properties for this type of subject, including third-party testers."""
        offered = (offer.declaration for offer in Testers(self._store).offers())
        return [each for each in offered if each is not None and each.subject == type]

    def tables(self, setup: Setup, document: Mapping[str, Any], tables: Sequence[str]) -> None:
        kind = KINDS[setup.type]
        if "subject" in tables:
            self.table(setup, kind.keys, own_keys(document["subject"]))
        if "model" in tables:
            self.table(setup, kind.model_keys, document["model"])
            self._policy.check_model(document["model"])
            if preset := document["model"].get("preset"):
                kind.preset_name(preset)
        if "properties" in tables:
            declared = {each.name: each for each in self.declarations(setup.type)}
            check_keys(document["properties"], [], declared)
            for name, given in document["properties"].items():
                own = {key: value for key, value in given.items() if key not in gates.SIDES}
                self.table(setup, declared[name].parameters, own)
                gates.read_limits(given, declared[name])

    def table(self, setup: Setup, declared: Sequence[Parameter], given: Mapping[str, Any]) -> None:
        """Check a suite's TOML table: its keys, its types and the server's access rules. Keys may be missing."""
        check_keys(given, [], (each.name for each in declared))
        for each in declared:
            if each.name in given:
                each.checked(given[each.name])
        self._policy.check(declared, given, setup.folder)


def own_keys(subject: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in subject.items() if key not in ("name", "type")}
