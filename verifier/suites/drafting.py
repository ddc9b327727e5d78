"""A first suite file from a look at the data. Its guesses are written out, for the user to correct."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from frontends.data.documents import is_document
from frontends.data.frames import Column, Frame, column_names, read_frame
from frontends.data.texts import TextOptions, Texts, read_texts
from frontends.data.times import read_times
from frontends.errors import InputError
from verifier.blackbox import files
from verifier.blackbox.columns import positions
from verifier.blackbox.models.presets import PRESETS
from verifier.language.rewriting import REWRITERS
from verifier.report.wording.layout import printable

_LABEL = re.compile(
    r"(^|_)(class(es)?|labels?|target|outcome|y|species|diagnosis|income|churn|default|recid)$"
)
_PROTECTED = re.compile(r"(^|_)(sex|gender|race|ethnic\w*|age|religion|nationality|disabled|disability)(_|$)")
_IDENTIFIER = re.compile(r"(^|_)(id|uuid|index|key|no|number)$")
_TIME = re.compile(r"(^|_)(date|time|timestamp|datetime|ds|year|month|week|day|period|step|t)$")
_MOST_CLASSES, _FEW = 100, 10

Lines = Iterator[str]


def draft(
    data: str, folder: str, *, kind: str | None, table: Mapping[str, Any], source: Mapping[str, str]
) -> str:
    """For a file in `folder`. `table` has the user's label, ignore, categorical, names and header, or None for them."""
    if data.lower().endswith(".onnx"):
        return _text(data, "network", _network(_from(folder, data)))
    if kind == "network":
        return _text(
            data, kind, _network(_from(folder, source.get("onnx", "model.onnx")), _from(folder, data))
        )
    if kind in ("text", "conversation") or (kind is None and _holds_texts(data, table)):
        return _of_texts(data, folder, kind, table, source)
    read = files.open_table({**table, "data": data})
    frame = read_frame(read, files.named(read, range(read.width)), dict.fromkeys(column_names(read), "any"))
    chosen = {
        name: [frame.names[place] for place in positions(name, table[name], frame.names)]
        for name in ("label", "ignore", "categorical")
    }
    time = _time(frame, is_wanted=kind == "timeseries")
    kind = kind or (
        "timeseries" if time and not chosen["label"] and _looks_measured(frame, time) else "tabular"
    )
    given = {
        "data": _from(folder, data),
        "header": table["header"],
        "names": frame.names if table["names"] else None,
    }
    source = {name: _from(folder, value) if name == "onnx" else value for name, value in source.items()}
    body = _timeseries(frame, time, source) if kind == "timeseries" else _tabular(frame, chosen, source)
    return _text(
        data, kind, [*(_key(name, value) for name, value in given.items() if value is not None), *body]
    )


def _read_texts(data: str, table: Mapping[str, Any]) -> Texts:
    return read_texts(data, TextOptions(None, table["label"], table["header"], files.names_of(table)))


def _holds_texts(data: str, table: Mapping[str, Any]) -> bool:
    """Whether its rows have several words each, in a file with little else."""
    if is_document(data) or is_document(data.rpartition(":")[0]):
        return True
    with suppress(InputError):
        rows = _read_texts(data, table).rows
        words = sum(word.isalpha() for row in rows for word in row.text.split())
        is_varied = 2 * len({row.text for row in rows}) > len(rows)
        is_narrow = (
            data.lower().endswith(".txt")
            or files.open_table({**table, "header": False, "data": data}).width <= 4
        )
        return words > 3 * len(rows) and is_varied and is_narrow
    return False


def _of_texts(
    data: str, folder: str, kind: str | None, table: Mapping[str, Any], source: Mapping[str, str]
) -> str:
    texts = _read_texts(data, table)
    kind = kind or ("conversation" if (texts.label or "").lower().startswith("intent") else "text")
    given = {"data": _from(folder, data), "header": table["header"], "names": files.names_of(table) or None}
    lines = [
        _key(name, value)
        for name, value in {**given, "text": texts.text, "label": texts.label}.items()
        if value is not None
    ]
    lines.append('# test_data = "test.csv"  # texts that the model was not trained on')
    preset = 'preset = "hugging-face"' if kind == "text" else 'preset = "rasa"  # or watson-assistant'
    lines += _model(
        {name: _from(folder, each) if name == "onnx" else each for name, each in source.items()}, [preset]
    )
    gate = "# min = { accuracy = 0.9 }  # without a gate, it only reports"
    lines += _section("correctness" if kind == "text" else "intent", texts.label is not None, gate)
    if kind == "conversation":
        lines += [*_section("entity", True), *_section("dialog_flow", False, 'dialogs = "dialogs.toml"')]
    for name, needs in REWRITERS.items():
        lines += _section(name, not needs, *["# needs probverify[text]"] * bool(needs))
    return _text(data, kind, lines)


def _text(data: str, kind: str, lines: Sequence[str] | Lines) -> str:
    name = printable(Path(data).stem)
    head = [
        "# A draft. Check its guesses, then try it with `verify test FILE --dry-run`.",
        _key("project", name),
        "",
        "[subject]",
    ]
    return "\n".join([*head, _key("name", name), _key("type", kind), *lines, ""])


def _tabular(frame: Frame, chosen: Mapping[str, list[str]], source: Mapping[str, str]) -> Lines:
    ignored = chosen["ignore"] or [
        column.name
        for column in frame.columns
        if _is_identifier(column) and column.name not in chosen["label"]
    ]
    kept = [column for column in frame.columns if column.name not in ignored]
    label = frame[chosen["label"][0]] if chosen["label"] else _label(kept)
    inputs = [column for column in kept if column is not label]
    protected = [
        column for column in inputs if _PROTECTED.search(_plain(column.name)) and len(column.present) > 1
    ]
    groups = [column.name for column in protected if len(column.present) <= _FEW or column.kind == "text"]
    codes = chosen["categorical"] or [column.name for column in inputs if _has_stray_words(column)]
    yield '# test_data = "test.csv"  # rows that the model was not trained on, for correctness'
    yield (
        _key("label", label.name)
        if label
        else '# label = "COLUMN"  # the true labels, which never reach the model'
    )
    yield from [_key("ignore", ignored)] * bool(ignored)
    yield (
        _key("categorical", codes)
        if codes
        else '# categorical = ["COLUMN"]  # numbers that are codes, not amounts'
    )
    yield from _model(
        source, ['preset = "mlflow"  # or ' + ", ".join(name for name in PRESETS if name != "mlflow")]
    )
    yield from _section(
        "correctness", label is not None, "# min = { accuracy = 0.9 }  # without a gate, it only reports"
    )
    yield from _section(
        "individual_discrimination",
        bool(protected),
        _key("protected", [each.name for each in protected] or ["COLUMN"]),
    )
    favourable = '# favourable = "LABEL"  # the label that people want'
    yield from _section(
        "group_discrimination", bool(groups), _key("protected", groups or ["COLUMN"]), favourable
    )
    has_amounts = any(column.kind in ("integer", "number") and column.name not in codes for column in inputs)
    yield from _section(
        "adversarial_robustness",
        has_amounts or not (label or protected),
        "# max = { flip_rate_reweighted = 0.05 }  # without a gate, any flip fails",
    )


def _timeseries(frame: Frame, time: Column | None, source: Mapping[str, str]) -> Lines:
    numbers = [
        column for column in frame.columns if column is not time and column.kind in ("integer", "number")
    ]
    if time is None or not numbers:
        raise InputError(
            "a time series needs a column of times and one of numbers; give a table that has both"
        )
    yield from (
        _key("time", time.name),
        _key("value", max(reversed(numbers), key=lambda column: len(column.present)).name),
    )
    if series := _series(frame, time):
        yield _key("series", series.name)
    yield "horizon = 6"
    yield from _model(
        source,
        [
            """template = '{"history": {{history}}, "horizon": {{horizon}}}'""",
            'forecast_path = "$.forecast[*]"',
        ],
    )
    for name in ("small_linear_change", "unordered_data", "large_linear_change"):
        yield from _section(name, True)


def _network(model: str, data: str | None = None) -> Lines:
    yield _key("data", data) if data else '# data = "inputs.npy"'
    yield from ("", "[model]", _key("onnx", model))
    law = [] if data else ["uniform = [0, 1]"]
    yield from _section(
        "probabilistic_robustness",
        True,
        "eps = 1e-4",
        "delta = 0.01",
        "k = 10  # `verify profile` shows which k holds",
        *law,
    )
    yield from _section(
        "triplet_coverage", bool(data), "# min = { coverage = 0.5 }  # without a gate, it only reports"
    )


def _model(source: Mapping[str, str], of_a_url: Sequence[str]) -> Lines:
    yield from ("", "[model]")
    yield from (_key(name, value) for name, value in source.items())
    if not source:
        yield 'url = "${MODEL_URL}"  # or else onnx = "model.onnx", or python = "module:function", with no other key'
    if not source or "url" in source:
        yield from (*of_a_url, '# headers = { Authorization = "Bearer ${MODEL_TOKEN}" }')


def _section(name: str, applies: bool, *lines: str) -> Lines:
    yield ""
    yield from (
        line if applies or line.startswith("#") else f"# {line}" for line in (f"[properties.{name}]", *lines)
    )


def _label(columns: Sequence[Column]) -> Column | None:
    """By its name, or else the last column, or else the first, if it has few values."""
    fitting = (
        [
            each
            for each in columns
            if 1 < len(each.present) <= min(_MOST_CLASSES, max(len(each.codes) // 2, 2))
        ]
        if len(columns) > 1
        else []
    )
    named = [each for each in reversed(fitting) if _LABEL.search(_plain(each.name))]
    at_an_end = [each for end in (-1, 0) for each in fitting if each is columns[end]]
    return next(iter(named + at_an_end), None)


def _is_identifier(column: Column) -> bool:
    is_unique = len(column.present) == len(column.codes) > 2 * _FEW
    return is_unique and (
        column.kind == "text" or (column.kind == "integer" and bool(_IDENTIFIER.search(_plain(column.name))))
    )


def _has_stray_words(column: Column) -> bool:
    """Such a column is refused unless it is declared categorical."""
    return (
        column.kind == "text"
        and sum(bool(re.fullmatch(r"[-+]?[\d.,]+", each)) for each in column.present) > 2 * _FEW
    )


def _time(frame: Frame, *, is_wanted: bool) -> Column | None:
    for column in frame.columns:
        if column.kind == "text" or _TIME.search(_plain(column.name)):
            with suppress(InputError):
                read_times(column, None)
                return column
    return frame.columns[0] if is_wanted else None


def _series(frame: Frame, time: Column) -> Column | None:
    """If times repeat, a column that tells their rows apart."""
    if len(time.values) == len(frame):
        return None
    others = sorted(
        (each for each in frame.columns if each is not time and 2 * len(each.values) < len(frame)),
        key=lambda each: len(each.values),
    )
    return next(
        (
            each
            for each in others
            if len(set(zip(each.codes.tolist(), time.codes.tolist(), strict=True))) == len(frame)
        ),
        None,
    )


def _looks_measured(frame: Frame, time: Column) -> bool:
    series = _series(frame, time)
    label = _label([each for each in frame.columns if each is not series])
    has_classes = label is not None and label is not time and len(label.present) <= _FEW
    return (len(time.values) == len(frame) or series is not None) and not has_classes


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _from(folder: str, path: str) -> str:
    return path if os.path.isabs(path) else os.path.relpath(path, folder or ".")


def _key(name: str, value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one character."""
    return f"{name} = " + json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
