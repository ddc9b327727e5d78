"""Rewrites a model whose inputs are categories, given as texts, so that each is a whole-number code instead.

Tensors of texts that meet in a node share one list of codes: all the texts that those nodes mention, sorted.
The rewritten model is for analysis only. The user's own file is still run on the texts.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from frontends.errors import InputError
from frontends.onnx import graphs

_MOVES = graphs.operator_set(
    "Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze Where "
    "ai.onnx.ml.ArrayFeatureExtractor"
)
_READERS = graphs.operator_set("Equal Shape Size ai.onnx.ml.LabelEncoder ai.onnx.ml.OneHotEncoder")
_RENAMED = {
    "cats_strings": "cats_int64s",
    "keys_strings": "keys_int64s",
    "values_strings": "values_int64s",
    "default_string": "default_int64",
}
_ML = "ai.onnx.ml"
_UNKNOWN = b"_Unused"  # what a LabelEncoder gives for an unknown key, unless it says otherwise


class Coded(NamedTuple):
    model: ModelProto
    categories: dict[str, tuple[str, ...]]
    """For each input of texts, the text that each code stands for."""


def coded(model: ModelProto) -> Coded:
    """Return the model with codes in place of texts. Refuse an input whose texts are not among known categories."""
    inputs = [v.name for v in model.graph.input if v.type.tensor_type.elem_type == TensorProto.STRING]
    if not inputs:
        return Coded(model, {})
    model = graphs.copied(model)
    stored = {name: t for name, t in graphs.all_tensors(model) if t.data_type == TensorProto.STRING}
    for node in model.graph.node:
        _list_texts(node)
    groups, nodes = _groups(model, inputs, stored)
    words: dict[str, set[bytes]] = {group: set() for group in groups.values()}
    for node, group in nodes:
        words[group].update(text for each in _text_attributes(node) for text in each.strings)
    for name in stored.keys() & groups:
        words[groups[name]].update(stored[name].string_data)
    codes = {group: {text: n for n, text in enumerate(sorted(each))} for group, each in words.items()}
    for node, group in nodes:
        _recode(node, codes[group])
    for name in stored.keys() & groups:
        numbers = np.array([codes[groups[name]][text] for text in stored[name].string_data], np.int64)
        stored[name].CopyFrom(numpy_helper.from_array(numbers.reshape(stored[name].dims), stored[name].name))
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        if value.name in groups and value.type.HasField("tensor_type"):
            value.type.tensor_type.elem_type = TensorProto.INT64
    found = {name: tuple(text.decode(errors="replace") for text in codes[groups[name]]) for name in inputs}
    for name in inputs:
        if not found[name]:
            raise _no_categories(name, "the model compares with no categories")
    return Coded(model, found)


def narrowed(shared: Coded, own: Mapping[str, Sequence[int]]) -> Coded:
    """Give each input in `own` only the categories with those codes, and number them from 0 again."""
    model, categories = graphs.copied(shared.model), dict(shared.categories)
    nodes = []
    for name, codes in own.items():
        categories[name], inner = tuple(categories[name][code] for code in codes), f"{name} (shared code)"
        for node in model.graph.node:
            node.input[:] = [inner if source == name else source for source in node.input]
        table = {"keys_int64s": range(len(codes)), "values_int64s": codes}
        nodes.append(helper.make_node("LabelEncoder", [name], [inner], domain=_ML, **table))  # type: ignore[arg-type]
    nodes += [NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    for each in model.opset_import:
        each.version = max(each.version, 2 * (each.domain == _ML))  # since then a LabelEncoder has keys
    return Coded(model, categories)


def _no_categories(name: str, why: str) -> InputError:
    return InputError(
        f"the input '{name}' holds texts, which {why}; export the part of the model that takes numbers, "
        "or test it as a black box with `verify test`"
    )


def _list_texts(node: NodeProto) -> None:
    """Move a LabelEncoder's texts from attributes that hold tensors to the older ones that hold lists."""
    for each in node.attribute if node.op_type == "LabelEncoder" else ():
        if each.t.data_type == TensorProto.STRING:
            part, listed = each.name.removesuffix("_tensor"), list(each.t.string_data)
            plain = ("default_string", listed[0]) if part == "default" else (f"{part}_strings", listed)
            each.CopyFrom(helper.make_attribute(*plain))


def _groups(
    model: ModelProto, inputs: list[str], stored: dict[str, TensorProto]
) -> tuple[dict[str, str], list[tuple[NodeProto, str]]]:
    """Return the group of each tensor of texts, named after one of its inputs, and the nodes that read each group."""
    groups, readers = {name: name for name in inputs}, []
    # An imputer has a LabelEncoder that makes its text from a number.
    makers = {
        n.output[0]: n for n in model.graph.node if any(a.name == "values_strings" for a in n.attribute)
    }
    for node in model.graph.node:
        if not (
            met := [groups[name] for name in graphs.reads(node) if name in groups and name not in stored]
        ):
            continue
        operator = graphs.operator_name(node)
        is_idle_cast = operator == "Cast" and graphs.attributes(node)["to"] == TensorProto.STRING
        if not (operator in _MOVES or operator in _READERS or is_idle_cast):
            raise _no_categories(met[0], f"{node.op_type} reads as more than categories")
        gives_texts = operator not in _READERS or "values_strings" in graphs.attributes(node)
        made = [name for name in node.input if name in makers and name not in groups]
        readers += [(makers[name], met[0]) for name in made]
        members = [name for name in node.input if name in stored] + made + list(node.output) * gives_texts
        met += [groups[name] for name in members if name in groups]
        groups = {name: met[0] if group in met else group for name, group in groups.items()}
        groups |= dict.fromkeys(members, met[0])
        readers.append((node, met[0]))
    return groups, [(node, groups[name]) for node, name in readers]


def _text_attributes(node: NodeProto) -> Iterator[AttributeProto]:
    return (each for each in node.attribute if each.name in _RENAMED)


def _recode(node: NodeProto, codes: dict[bytes, int]) -> None:
    if node.op_type == "Cast":
        node.op_type = "Identity"
        node.ClearField("attribute")
    given = {each.name: each for each in _text_attributes(node)}
    kept = [each for each in node.attribute if each.name not in given]
    default = given.pop("default_string").s if "default_string" in given else _UNKNOWN
    added = [
        helper.make_attribute(_RENAMED[n], [codes[text] for text in a.strings]) for n, a in given.items()
    ]
    if "values_strings" in given:
        kept = [each for each in kept if each.name != "default_int64"]
        added.append(helper.make_attribute("default_int64", codes.get(default, -1)))
    node.CopyFrom(
        NodeProto(
            input=node.input,
            output=node.output,
            name=node.name,
            op_type=node.op_type,
            domain=node.domain,
            attribute=[*kept, *added],
        )
    )
