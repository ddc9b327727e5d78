"""The requests and replies of well-known model servers. A new one is two functions and a row of `PRESETS`."""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.blackbox.models.classifying import Answers, listed_answers
from verifier.blackbox.models.faults import MisshapenError
from verifier.blackbox.subject import Layout, Sample

_DATATYPES = {"integer": "INT64", "number": "FP64", "boolean": "BOOL", "text": "BYTES"}


class Preset(NamedTuple):
    body: Callable[[Layout, Sequence[Sample], bool], Any]
    """The last argument says whether to name the columns, where the protocol leaves a choice."""
    answers: Answers
    path: str
    """What the address usually ends in."""


def _columns(layout: Layout, batch: Sequence[Sample]) -> dict[str, list[Any]]:
    return dict(zip(layout.kinds, map(list, zip(*batch, strict=True)), strict=True))


def _open_inference(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    if not named:
        data = [cell if cell is None else float(cell) for row in batch for cell in row]
        return {
            "inputs": [
                {
                    "name": "input-0",
                    "shape": [len(batch), len(layout.kinds)],
                    "datatype": "FP64",
                    "data": data,
                }
            ]
        }
    inputs = []
    for name, data in _columns(layout, batch).items():
        kind = layout.kinds[name]
        has_gaps = kind in ("integer", "boolean") and not all(isinstance(cell, int) for cell in data)
        data = [cell if cell is None else float(cell) for cell in data] if has_gaps else data
        tensor = {
            "name": name,
            "shape": [len(batch), 1],
            "datatype": _DATATYPES["number" if has_gaps else kind],
            "data": data,
        }
        inputs.append(tensor | {"parameters": {"content_type": "str"}} if kind == "text" else tensor)
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def _tensors(reply: Any, count: int) -> list[dict[str, Any]]:
    """Each output is flat, in the order of its shape, whose first axis is the batch."""
    found = {}
    for output in reply["outputs"]:
        data, shape = output["data"], output["shape"]
        while data and all(isinstance(each, list) for each in data):
            data = [cell for row in data for cell in row]
        if shape[0] != count or prod(shape) != len(data) or not data:
            raise MisshapenError(
                f"an output has shape {shape} and {len(data):,} values, for a batch of {count:,}"
            )
        width = len(data) // count
        found[output["name"]] = [data[start : start + width] for start in range(0, len(data), width)]
    return [dict(zip(found, answer, strict=True)) for answer in zip(*found.values(), strict=True)]


def _mlflow(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    return {"dataframe_split": {"columns": list(layout.kinds), "data": batch}}


def _tf_serving(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    return {"instances": list(map(layout.record, batch)) if named else batch}


def _sagemaker(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    return {"instances": [{"features": row} for row in batch]}


def _watson_ml(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    return {"input_data": [{"fields": list(layout.kinds), "values": batch}]}


def _fields_and_values(reply: Any, count: int) -> list[dict[str, Any]]:
    (table,) = reply["predictions"]
    return [dict(zip(table["fields"], row, strict=True)) for row in table["values"]]


def _hugging_face(layout: Layout, batch: Sequence[Sample], named: bool) -> Any:
    """Its clients declare every cell a string."""
    columns = _columns(layout, batch).items()
    return {
        "inputs": {
            "data": {name: [cell if cell is None else str(cell) for cell in data] for name, data in columns}
        }
    }


PRESETS = {
    "open-inference": Preset(_open_inference, _tensors, "/v2/models/NAME/infer"),
    "mlflow": Preset(_mlflow, listed_answers, "/invocations"),
    "tf-serving": Preset(_tf_serving, listed_answers, "/v1/models/NAME:predict"),
    "sagemaker": Preset(_sagemaker, listed_answers, "/endpoints/NAME/invocations"),
    "watson-ml": Preset(
        _watson_ml, _fields_and_values, "/ml/v4/deployments/ID/predictions?version=2021-05-01"
    ),
    "hugging-face": Preset(_hugging_face, listed_answers, "/"),
}

_SYNONYMS = {
    "kserve": "open-inference",
    "mlserver": "open-inference",
    "oip": "open-inference",
    "v2": "open-inference",
}
_SYNONYMS |= {"tensorflowserving": "tf-serving", "watson": "watson-ml"} | {
    name.replace("-", ""): name for name in PRESETS
}


def preset_name(text: str, others: Iterable[str] = ()) -> str:
    """Its key in `PRESETS`. A refusal also suggests the `others`."""
    if name := _SYNONYMS.get("".join(filter(str.isalnum, text.lower()))):
        return name
    raise InputError(f"the preset {text!r} is unknown; {instead_of(text, [*others, *PRESETS], 'presets')}")
