"""Sends the stored cases of a collection (a past execution of a suite) to a model that may have changed."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from frontends.errors import InputError, inside
from verifier.suite_results import Collection
from verifier.testing.blackbox.models.model import PACING
from verifier.testing.blackbox.models.secrets import HIDDEN
from verifier.testing.blackbox.parameters import defaults
from verifier.testing.blackbox.subject import Layout
from verifier.testing.store import history
from verifier.testing.store.collections import Configuration
from verifier.testing.store.database import opened
from verifier.testing.store.run_records import RunRecords
from verifier.testing.suites import keys, stored
from verifier.testing.suites.kinds import KINDS
from verifier.testing.suites.running import Listener, Stop, run_collection
from verifier.testing.suites.suite import Access, Plan, Suite, open_access, read_tables, versions
from verifier.testing.suites.testers import Address, Testers

_OF_ANY_SOURCE = ("classes", "decision", *(each.name for each in PACING))


def replay(
    number: int | None,
    *,
    store: Address,
    suite: str | None = None,
    source: Mapping[str, str],
    properties: Sequence[str] = (),
    progress: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Collection:
    """Send the stored cases of a past suite execution to a model again, and return the new results.

    The model is the one stored, or the one in the file `suite`. `source` overrides its url, onnx or python setting.
    """
    stop = Stop(cancel)
    testers = Testers(store, stop)
    with opened(store) as database:
        old = stored.chosen(database, number, properties)
        layout, given = stored.layout_of(database, old), history.configuration(database, old.collection)
        all_records = [RunRecords(database, run._id) for run in old.runs]
    plans = []
    for run, records in zip(old.runs, all_records, strict=True):
        with inside(f"{run.property} of collection {old.collection}"):
            if records.stage == "generating":
                raise InputError(
                    "its cases were never all made; run its suite again, or choose others with --property"
                )
            tester = testers.find(run.property, old.type)
        parameters = defaults(tester.declaration.parameters) | records.parameters
        plans.append(Plan(tester, parameters, records.limits))
    access = _access(given, layout, suite, source)
    changed = replace(
        given, model=access.shown, folder=access.folder, mark=access.model.mark, versions=versions()
    )
    replayed, runs = Suite(changed, layout, None, access, plans), [run._id for run in old.runs]
    return run_collection(replayed, store, stop, progress=progress, replay_of=(old.collection, runs))


def _access(given: Configuration, layout: Layout, suite: str | None, source: Mapping[str, str]) -> Access:
    kind, folder = KINDS[given.type], given.folder
    written: dict[str, Any] = dict(given.model)
    if suite is not None:
        name, tables = read_tables(suite)
        with inside(f"{name}: [model]"):
            written, folder = keys.table(tables["model"]), os.path.dirname(name)
    if source:
        if not source.keys() <= written.keys():
            written = {name: value for name, value in written.items() if name in _OF_ANY_SOURCE}
        written, folder = {**written, **source}, ""
    if suite is None and HIDDEN in str(written):
        raise InputError(
            "the model's credentials were written out in its suite, so they were not stored; name the suite file too"
        )
    access = open_access(kind, written, layout, folder)
    return replace(access, model=access.model.sending(kind.replayed))
