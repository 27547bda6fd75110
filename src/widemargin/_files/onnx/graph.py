"""A small builder of ONNX graphs."""

import math
from typing import Any

import numpy as np
import onnx
import scipy.sparse as sp
from onnx import helper, numpy_helper

from widemargin import __version__

DOUBLE, STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING
_MOST_NUMBERS = 200_000_000  # an ONNX file holds at most 2 GB


class Graph:
    """Values are known by their names. Any other argument of an operator becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._room = _MOST_NUMBERS

    def input(self, name: str, kind: int, *shape: int) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        while any(name == known.name for known in self._inputs):  # a column may be called "score"
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [argument if isinstance(argument, str) else self._constant(argument) for argument in arguments]
        self._nodes.append(helper.make_node(operator, inputs, [name := f"widemargin/{len(self._nodes)}"], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        shape = np.shape(value)
        self._room -= math.prod(shape)
        if self._room < 0:
            raise ValueError(
                "The model is too large for ONNX, which would hold over 2 GB of it with the zeros filled in."
            )
        if sp.issparse(value) and value.nnz < math.prod(shape) / 2:  # a runtime fills in the zeros as it loads
            value = sp.csr_array(value).sorted_indices().tocoo()
            values, places = map(numpy_helper.from_array, (value.data, np.ravel_multi_index(value.coords, shape)))
            return self("Constant", sparse_value=helper.make_sparse_tensor(values, places, shape))
        array = value.toarray() if sp.issparse(value) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, f"widemargin/constant/{len(self._constants)}"))
        return self._constants[-1].name

    def finish(self, **metadata: str) -> Any:
        graph = helper.make_graph(self._nodes, "widemargin", self._inputs, self._outputs, self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
        about = {"producer_name": "widemargin", "producer_version": __version__}
        model = helper.make_model(graph, opset_imports=operators, ir_version=8, **about)
        helper.set_model_props(model, metadata)
        return model
