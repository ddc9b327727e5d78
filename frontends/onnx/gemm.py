"""Rewrites the Gemm of opset 29, which multiplies a tensor of any rank, for an onnxruntime that knows only matrices."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper, shape_inference

from frontends.onnx import graphs

GENERAL_GEMM = 29


def without_general_gemm(model: ModelProto) -> ModelProto:
    """Edit the model so that a MatMul takes the place of each Gemm whose first factor is known to be no matrix."""
    opset = next(entry for entry in model.opset_import if not graphs.domain_of(entry.domain))
    older, opset.version = opset.version, GENERAL_GEMM
    inferred = graphs.all_graphs(shape_inference.infer_shapes(model).graph)
    opset.version = older
    types = {v.name: v.type.tensor_type for g in inferred for v in (*g.input, *g.value_info, *g.output)}
    ranks = {name: len(kind.shape.dim) for name, kind in types.items() if kind.HasField("shape")}
    ranks |= {name: len(tensor.dims) for name, tensor in graphs.all_tensors(model)}
    for graph in reversed(graphs.all_graphs(model.graph)):  # inner graphs first, since their nodes are copied
        nodes: list[NodeProto] = []
        for node in graph.node:
            rank = ranks.get(node.input[0], 2) if graphs.operator_name(node) == "Gemm" and node.input else 2
            nodes += [node] if rank == 2 else _as_matmul(node, rank)
        if len(nodes) > len(graph.node):
            graph.ClearField("node")
            graph.node.extend(nodes)
    return model


def _as_matmul(gemm: NodeProto, rank: int) -> list[NodeProto]:
    options, (a, b, c), nodes = graphs.attributes(gemm), [*gemm.input, ""][:3], list[NodeProto]()

    def apply(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(
            helper.make_node(operator, inputs, [f"{gemm.output[0]} (part {len(nodes)})"], **attributes)
        )
        return str(nodes[-1].output[0])

    def scaled(name: str, factor: float) -> str:
        stored = apply("Constant", value=numpy_helper.from_array(np.array(factor, np.float32)))
        return apply("Mul", name, apply("CastLike", stored, name))

    if options.get("transA") and rank > 1:
        a = apply("Transpose", a, perm=[*range(rank - 2), rank - 1, rank - 2])
    total = scaled(
        apply("MatMul", a, apply("Transpose", b) if options.get("transB") else b), options.get("alpha", 1)
    )
    if c and options.get("beta", 1):
        apply("Add", total, scaled(c, options.get("beta", 1)))
    nodes[-1].output[0] = gemm.output[0]
    return nodes
