"""A process for one job, which it reads from its input. It answers in a line of JSON, and stops if its input closes."""

import json
import os
import sys
import threading
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from frontends.errors import InputError

Answer = Callable[[Mapping[str, Any]], None]
_GRACE = 20
_EXAMPLES = 3


def _run(answer: Answer, cancel: threading.Event, *, suite: str, store: str, resumed: int | None) -> None:
    from verifier.suites.running import Stop, run_collection
    from verifier.suites.suite import read_suite
    from verifier.suites.testers import Testers

    def report(collection: Any) -> None:
        answer({"collection": collection.collection})

    stop = Stop(cancel)
    report(
        run_collection(read_suite(suite, Testers(store, stop)), store, stop, resumed=resumed, progress=report)
    )


def _try(answer: Answer, _: threading.Event, *, suite: str, store: str) -> None:
    from verifier.suites.suite import read_suite
    from verifier.suites.testers import Testers
    from verifier.suites.trying import try_out

    answer(asdict(try_out(read_suite(suite, Testers(store)))))


def _look_at_model(answer: Answer, _: threading.Event, *, file: str) -> None:
    """Read as bytes, a model has no folder, so one with weights in other files is refused."""
    from frontends.onnx.files import read_file

    read_file(Path(file).read_bytes())
    answer({})


def _look_at_network(answer: Answer, _: threading.Event, *, file: str, output: list[str]) -> None:
    import verifier

    summary = verifier.inspect(verifier.load(file, output=list(map(str, output))))
    ports = (("input", summary.inputs), ("output", summary.outputs))
    lines = [f"{side} {port.name}, of shape {list(port.shape)}" for side, each in ports for port in each]
    lines += [f"outside the IR, so it can only be sampled: {each}" for each in summary.unsupported]
    answer({"heading": [*lines, *summary.notes]})


def _look_at_data(answer: Answer, _: threading.Event, *, type: str, settings: Mapping[str, Any]) -> None:
    from verifier.blackbox import files
    from verifier.suites.drafting import draft

    table: dict[str, Any] = dict.fromkeys(("label", "ignore", "categorical", "names", "header")) | dict(
        settings
    )
    suggested = tomllib.loads(draft(table["data"], "", kind=type, table=table, source={}))
    if type in ("tabular", "timeseries"):
        frame = files.whole_frame(files.open_table(table))
        rows, found = len(frame), [(each.name, each.kind, each.cells()) for each in frame.columns]
    else:
        from frontends.data.texts import TextOptions, read_texts

        texts = read_texts(
            table["data"],
            TextOptions(table.get("text"), table["label"], table["header"], files.names_of(table)),
        )
        labels = [next(iter(row.labels), None) for row in texts.rows]
        rows, found = len(labels), [(texts.text, "text", [row.text for row in texts.rows])]
        found += [(texts.label, "text", labels)] if texts.label else []
    columns = [
        {
            "name": name,
            "kind": kind,
            "missing": cells.count(None),
            "different": len(different := [each for each in dict.fromkeys(cells) if each is not None]),
            "examples": [str(each)[:80] for each in different[:_EXAMPLES]],
        }
        for name, kind, cells in found
    ]
    answer(
        {
            "rows": rows,
            "columns": columns,
            "subject": suggested["subject"],
            "properties": suggested.get("properties", {}),
        }
    )


JOBS: Mapping[str, Callable[..., None]] = {
    "run": _run,
    "try": _try,
    "model": _look_at_model,
    "network": _look_at_network,
    "data": _look_at_data,
}


def main() -> None:
    answers, cancel, answered = open(os.dup(1), "w"), threading.Event(), threading.Event()  # noqa: SIM115
    os.dup2(2, 1)  # a user's function may print

    def answer(value: Mapping[str, Any]) -> None:
        if not answered.is_set():
            answered.set()
            print(json.dumps(value), file=answers, flush=True)

    def watch() -> None:
        sys.stdin.read()
        cancel.set()
        threading.Event().wait(_GRACE)
        os._exit(1)

    job = json.loads(sys.stdin.readline())
    threading.Thread(target=watch, daemon=True).start()
    try:
        JOBS[job.pop("job")](answer, cancel, **job)
    except (InputError, OSError) as error:
        answer({"refusal": str(error)})
    os._exit(0)  # the thread that reads the input would hold up an orderly end


if __name__ == "__main__":
    main()
