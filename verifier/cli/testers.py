"""The subcommands of `verify testers`, which list, register and remove testers."""

import json as jsonlib
from dataclasses import asdict
from typing import TYPE_CHECKING

from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.cli import options, suite_options
from verifier.cli.status import Status
from verifier.cli.streams import show, tell
from verifier.report.wording.layout import Entry, Table, columns, entries
from verifier.suite_results import SCHEMA

if TYPE_CHECKING:
    from verifier.testing.suites.testers import Offer

HELP = "List the properties that can be tested, and register a tester's service."


def list_testers(
    name: suite_options.AnyTester = None, *, store: suite_options.Store = None, json: options.Json = False
) -> Status:
    """List the properties that a suite can have, or describe one."""
    from verifier.testing.suites.testers import Testers

    every = list(Testers(store).offers())
    if not (offers := [each for each in every if name is None or each.name == name.replace("-", "_")]):
        remedy = instead_of(name or "", [each.name for each in every], "properties")
        raise InputError(f"there is no property {name!r}; {remedy}")
    if json:
        show(jsonlib.dumps({"schema": SCHEMA, "testers": list(map(asdict, offers))}))
    elif name is None:
        show(*columns([["property", "subject", "from", "it passes if"], *map(_row, offers)]))
    else:
        show(*(line for offer in offers for line in _described(offer)))
    return Status.OK


def _row(offer: "Offer") -> list[str]:
    if (declared := offer.declaration) is None:
        return [offer.name, "", offer.origin, offer.fault]
    return [offer.name, declared.subject, offer.origin, declared.description]


def _described(offer: "Offer") -> list[str]:
    if (declared := offer.declaration) is None:
        return [f"{offer.name} ({offer.origin}): {offer.fault}"]
    parameters = []
    for each in declared.parameters:
        default = "required" if each.required else "" if each.default is None else jsonlib.dumps(each.default)
        parameters.append([each.name, default, each.description])
    facts: list[Entry] = []
    if parameters:
        facts.append(("parameters", Table(["name", "default", "meaning"], parameters)))
    facts.append(("metrics", Table((), [[each.name, each.description] for each in declared.metrics])))
    facts.append(("samples", ", ".join(declared.samples)))
    facts += [("reference", Table((), list(declared.reference.items())))] * bool(declared.reference)
    return [f"{offer.name} ({declared.subject}, {offer.origin}): {declared.description}", *entries(facts)]


def add(
    url: suite_options.Service, *, header: suite_options.Headers = None, store: suite_options.Store = None
) -> Status:
    """Register a tester that runs as an HTTP service, or update its registration.

    When a suite uses this tester's property, the service is sent the suite's data and the model's predictions.
    """
    from verifier.testing.suites.testers import Testers

    pairs = [each.partition(":") for each in header or ()]
    if not all(colon for _, colon, _ in pairs):
        raise InputError("an --http-header has no colon; write it as 'NAME: VALUE'")
    declared = Testers(store).register(url, {name.strip(): value.strip() for name, _, value in pairs})
    tell(
        f"registered {declared.name} for {declared.subject} subjects; add [properties.{declared.name}] to a suite"
    )
    return Status.OK


def remove(name: suite_options.TesterName, *, store: suite_options.Store = None) -> Status:
    """Unregister a tester that runs as an HTTP service. Its stored results are kept."""
    from verifier.testing.suites.testers import Testers

    Testers(store).unregister(name)
    return Status.OK


COMMANDS = {"list": list_testers, "add": add, "remove": remove}
