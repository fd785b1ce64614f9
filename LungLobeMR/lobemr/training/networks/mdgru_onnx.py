"""A 2D MD-GRU as an ONNX graph with loops. Tracing would unroll its 3,072 steps at one size."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from lobemr.training.networks.mdgru import KERNEL, MdGru, MdGruLayer

# From (batch, channels, rows, columns) to the steps of each axis first.
_STEPS_FIRST = ((2, 0, 1, 3), (3, 0, 1, 2))


def mdgru_as_onnx(network: MdGru, input_shape: tuple[int, ...]) -> bytes:
    graph = _Graph(f"v{number}" for number in itertools.count())
    features = "input"
    for depth, (layer, mixing) in enumerate(zip(network.recurrent, network.mixing, strict=True)):
        features = _layer(graph, graph.add("Tanh", features) if depth else features, layer)
        # The layer's mean over its directions is folded into this convolution.
        features = graph.add("Conv", features, mixing.weight / len(layer.biases), mixing.bias)
    graph.nodes.append(helper.make_node("Identity", [features], ["scores"]))
    whole = graph.finished(
        [_tensor("input", ["slices", input_shape[0], "rows", "columns"])],
        [_tensor("scores", ["slices", network.mixing[-1].out_channels, "rows", "columns"])],
    )
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


class _Graph:
    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Inputs are the names of values, or constants. Returns the names of the outputs."""
        outputs = [next(self.names) for _ in range(count)]
        named = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, named, outputs, **attributes))
        return outputs

    def finished(self, inputs: list[Any], outputs: list[Any]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, next(self.names), inputs, outputs, self._constants)

    def _constant(self, values: torch.Tensor | list[int]) -> str:
        array = np.array(values, np.int64) if isinstance(values, list) else values.detach().numpy()
        self._constants.append(numpy_helper.from_array(array, next(self.names)))
        return self._constants[-1].name


def _layer(graph: _Graph, features: str, layer: MdGruLayer) -> str:
    """The sum over the four directions."""
    sums = []
    for axis, order in enumerate(_STEPS_FIRST):
        # Each line becomes a picture of one row, for onnxruntime's fast 2D convolution.
        lines = graph.add("Unsqueeze", graph.add("Transpose", features, perm=order), [3])
        batch, width = (graph.add("Shape", lines, start=at, end=at + 1) for at in (1, 4))
        start = graph.add(
            "ConstantOfShape", graph.add("Concat", batch, [layer.hidden, 1], width, axis=0)
        )
        ways = [
            graph.add_several(
                2,
                "Scan",
                start,
                lines,
                body=_step(_Graph(graph.names), layer, 2 * axis + backward),
                num_scan_inputs=1,
                scan_input_directions=[backward],
                scan_output_directions=[backward],
            )[1]
            for backward in (0, 1)
        ]
        both = graph.add("Squeeze", graph.add("Add", *ways), [3])
        sums.append(graph.add("Transpose", both, perm=np.argsort(order).tolist()))
    return graph.add("Add", *sums)


def _step(graph: _Graph, layer: MdGruLayer, direction: int) -> onnx.GraphProto:
    state, line = next(graph.names), next(graph.names)
    from_input, from_state = (
        kernels[direction, :, :, None].chunk(3)
        for kernels in (layer.input_kernels, layer.state_kernels)
    )
    biases = layer.biases[direction].chunk(3)

    def convolved(values: str, *parameters: torch.Tensor) -> str:
        return graph.add("Conv", values, *parameters, pads=[0, KERNEL // 2] * 2)

    driven = [convolved(line, *pair) for pair in zip(from_input, biases, strict=True)]
    recalled = [convolved(state, kernel) for kernel in from_state]
    update, reset = (graph.add("Sigmoid", graph.add("Add", driven[n], recalled[n])) for n in (0, 1))
    candidate = graph.add("Tanh", graph.add("Add", driven[2], graph.add("Mul", reset, recalled[2])))
    new = graph.add("Add", candidate, graph.add("Mul", update, graph.add("Sub", state, candidate)))
    hidden = [None, layer.hidden, 1, None]
    return graph.finished(
        [_tensor(state, hidden), _tensor(line, [None, layer.input_kernels.shape[2], 1, None])],
        [_tensor(new, hidden), _tensor(graph.add("Identity", new), hidden)],
    )


def _tensor(name: str, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
