"""Export of a trained network to an ONNX model file."""

import copy
import logging
import warnings
from collections.abc import Sequence
from functools import cache

import onnx
import torch
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnxscript import optimizer
from torch import Tensor, nn

from singlepixel.atomic_write import PathLike, open_atomic
from singlepixel.networks import unrolled
from singlepixel.networks.weights import get_stored_weights
from singlepixel.patterns import Patterns
from singlepixel.patterns.walsh import round_up_to_power_of_two
from singlepixel.solvers.data_consistency import get_stage_indices
from singlepixel.solvers.model import ERROR_INPUTS, STAGE_INPUTS, ModelCard, build_model_metadata
from singlepixel.solvers.pretrained import BLOCK_NETWORKS

_OPSET = 18
_IR_VERSION = 10
_STAGE_OUTPUTS = ("update", "doubt", "next_fine_memory", "next_middle_memory")


def _export_graph(module: nn.Module, examples: Sequence[Tensor], names: Sequence[str], is_dynamic: bool) -> GraphProto:
    """Trace `module` and optimize its graph, with the weights as inputs so that none is folded or renamed.

    `names` are the input names. The batch axis is always dynamic; with `is_dynamic`, so are height and width.
    """
    dynamic = torch.export.Dim.DYNAMIC
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = dict.fromkeys((0, 2, 3) if is_dynamic and example.ndim == 4 else (0,), dynamic)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(examples),
            input_names=list(names),
            dynamic_shapes=shapes.dynamic_shapes(module, tuple(examples)),
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model, weights = program.model_proto, get_stored_weights(module)
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in weights]:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        model.graph.initializer.remove(tensor)
    graph: GraphProto = optimizer.optimize(model).graph
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del item.metadata_props[:]  # stack traces, which contain the training machine's paths
    return graph


def _build_subgraph(graph: GraphProto, input_names: Sequence[str], prefix: str) -> GraphProto:
    """Return a copy of `graph` without inputs.

    It reads `input_names`, and float16 weights whose names start with `prefix`, from the enclosing scope.
    """
    scope = f"{prefix}/"
    body = onnx.compose.add_prefix_graph(graph, scope)
    casts = [
        helper.make_node("Cast", [name if name in input_names else prefix + name], [scope + name], to=TensorProto.FLOAT)
        for name in (value.name.removeprefix(scope) for value in body.input)
    ]
    return helper.make_graph([*casts, *body.node], scope, [], body.output, body.initializer, value_info=body.value_info)


def _make_value_info(name: str, rank: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [f"{name}_{axis}" for axis in range(rank)])


def _create_example_inputs(plane_count: int, summary_size: int, memory_count: int) -> list[Tensor]:
    """Return random planes, a summary and `memory_count` pairs of hidden states, for tracing."""
    fine, middle, _ = unrolled.WIDTHS
    shapes = [(2, plane_count, 32, 48), (2, summary_size), *memory_count * [(2, fine, 16, 24), (2, middle, 8, 12)]]
    return [torch.rand(shape) for shape in shapes]


def _build_dispatch_tree(bodies: Sequence[GraphProto], first_index: int, outputs: Sequence[str]) -> GraphProto:
    """Return a binary tree of `If` nodes that runs ``bodies[stage - first_index]``.

    Each `If` costs time, so the split is at a power of two: the last stage, `fast`, passes through only one.
    """
    if len(bodies) == 1:
        return bodies[0]
    split = round_up_to_power_of_two(len(bodies)) // 2
    threshold, condition = f"number_{first_index + split}", f"is_before_{first_index + split}"
    early = _build_dispatch_tree(bodies[:split], first_index, [f"{name}_early" for name in outputs])
    late = _build_dispatch_tree(bodies[split:], first_index + split, [f"{name}_late" for name in outputs])
    nodes = [
        helper.make_node("Constant", [], [threshold], value_int=first_index + split),
        helper.make_node("Less", ["stage", threshold], [condition]),
        helper.make_node("If", [condition], outputs, then_branch=early, else_branch=late),
    ]
    return helper.make_graph(
        nodes, f"around_{first_index + split}", [], [*map(_make_value_info, outputs, (4, 2, 4, 4))]
    )


def _build_stages_graph(network: unrolled.UnrolledNetwork) -> GraphProto:
    """Return a graph that runs the stage selected by its integer input "stage"."""
    examples = _create_example_inputs(unrolled.STAGE_PLANE_COUNT, unrolled.STAGE_SUMMARY_SIZE, 1)
    input_names = STAGE_INPUTS[1:]

    @cache
    def export_stage(index: int, input_count: int) -> GraphProto:
        return _export_graph(network.stages[index], examples[:input_count], input_names[:input_count], True)

    graphs: dict[int, GraphProto] = {}
    for first, *later in get_stage_indices(len(network.stages) - 1).values():
        # A method's first stage has no hidden state to read, and its later stages share one graph.
        graphs |= {first: export_stage(first, 2)} | {index: export_stage(later[0], 4) for index in later}
    bodies = [_build_subgraph(graphs[index], input_names, f"stages.{index}.") for index in sorted(graphs)]
    tree = _build_dispatch_tree(bodies, 0, _STAGE_OUTPUTS)
    tree.input.append(helper.make_tensor_value_info("stage", TensorProto.INT64, []))
    tree.input.extend(map(_make_value_info, input_names, (4, 2, 4, 4)))
    # A static channel count lets ONNX Runtime choose its blocked layout.
    tree.input[1].type.tensor_type.shape.dim[1].dim_value = unrolled.STAGE_PLANE_COUNT
    return tree


def _build_main_graph(traced: GraphProto, input_names: Sequence[str], prefix: str = "") -> GraphProto:
    """Return a top-level graph that takes `input_names` and reads its weights from initializers."""
    graph = _build_subgraph(traced, input_names, prefix)
    graph.input.extend(traced.input[: len(input_names)])
    return graph


def _build_model(graph: GraphProto, weights: dict[str, Tensor]) -> ModelProto:
    """Add `weights` to `graph` as float16 initializers, and return it as a model."""
    for name, weight in weights.items():
        # A batch norm's variance can overflow float16 in a long run, which must not invalidate the model.
        stored = weight.half() if weight.half().isfinite().all() else weight
        graph.initializer.append(numpy_helper.from_array(stored.contiguous().numpy(), name))
    return helper.make_model(
        graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="singlepixel"
    )


def _serialize_error_heads(network: unrolled.UnrolledNetwork) -> dict[str, bytes]:
    """Return each method's error head as a separate serialized ONNX model."""
    heads, traced = {}, None
    examples = _create_example_inputs(unrolled.ERROR_PLANE_COUNT, unrolled.ERROR_SUMMARY_SIZE, 2)
    for method, head in network.error_heads.items():
        traced = traced or _export_graph(head, examples, ERROR_INPUTS, True)
        prefix = f"error_heads.{method}."
        weights = {prefix + name: weight for name, weight in get_stored_weights(head).items()}
        heads[method] = _build_model(_build_main_graph(traced, ERROR_INPUTS, prefix), weights).SerializeToString()
    return heads


def export_model(
    network: nn.Module, example_input: Tensor | None, card: ModelCard, patterns: Patterns | None, path: PathLike
) -> None:
    """Write `network` to the ONNX file `path`, with `card` and `patterns` as metadata.

    `example_input` is a batch of the network's input; the default network needs none.
    """
    network = copy.deepcopy(network).cpu().float().eval()
    heads = {}
    if isinstance(network, unrolled.UnrolledNetwork):
        graph, heads = _build_stages_graph(network), _serialize_error_heads(network)
        network.error_heads.clear()
    else:
        assert example_input is not None
        is_dynamic = card.network in BLOCK_NETWORKS
        # The tracer treats an axis of length 1 as constant, so no axis may shrink to 1.
        shape = (2, example_input.shape[1], 16, 24) if is_dynamic else (2, *example_input.shape[1:])
        graph = _build_main_graph(_export_graph(network, [torch.rand(shape)], ["features"], is_dynamic), ["features"])
    model = _build_model(graph, get_stored_weights(network))
    helper.set_model_props(model, build_model_metadata(card, patterns, heads))
    with open_atomic(path) as stream:
        stream.write(model.SerializeToString())
