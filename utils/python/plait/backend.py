"""plait behind the interface of `onnx.backend`. This module needs the `onnx` package.

outputs = plait.backend.prepare(onnx.load("net.onnx")).run([array])
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx.backend import base

import plait

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = ["Backend", "BackendRep", "prepare", "run_model", "run_node", "supports_device"]


def _narrow_dtypes(values: Sequence[onnx.ValueInfoProto]) -> dict[str, np.dtype[Any]]:
    """The dtype of each value whose elements plait passes as plain bytes."""
    codes = {value.name: value.type.tensor_type.elem_type for value in values}
    return {
        name: onnx.helper.tensor_dtype_to_np_dtype(code)
        for name, code in codes.items()
        if code >= onnx.TensorProto.FLOAT8E4M3FN
    }


def _to_bytes(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.name.startswith("float"):
        return array.view(np.uint8)
    return array.astype(np.int8 if array.dtype.name.startswith("int") else np.uint8)


def _from_bytes(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return array.view(dtype) if dtype.name.startswith("float") else array.astype(dtype)


def _declare_ranks(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> None:
    """Gives each sequence that declares no rank that of its first item."""
    for value in model.graph.input:
        item = value.type.sequence_type.elem_type.tensor_type
        if item.elem_type and not item.HasField("shape") and len(feeds[value.name]):
            item.shape.SetInParent()
            for _ in np.shape(feeds[value.name][0]):
                item.shape.dim.add()


def _inputs_to_bind(error: plait.Error) -> set[str]:
    """The inputs behind an axis or a rank, which a refusal spells as the text format does."""

    def unescape(match: re.Match[str]) -> str:
        return match[1] if len(match[1]) == 1 else chr(int(match[1], 16))

    if not re.search(r"is needed when compiling|\brank\b", str(error)):
        return set()
    spelled = re.findall(r'--bind "((?:[^"\\]|\\.)*)"', str(error))
    return {re.sub(r'\\(["\\]|[0-9A-F]{2})', unescape, name) for name in spelled}


class BackendRep(base.BackendRep):
    """A model that is compiled at its first run.

    An input whose elements decide a rank or an axis is bound as a constant, so the model is
    compiled again whenever that input changes.
    """

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        graph = model.graph
        constants = {tensor.name for tensor in graph.initializer}
        constants |= {tensor.values.name for tensor in graph.sparse_initializer}
        self._source = onnx.ModelProto()
        self._source.CopyFrom(model)
        self._options = options
        self._inputs = [value.name for value in graph.input if value.name not in constants]
        self._outputs = [value.name for value in graph.output]
        self._narrow = _narrow_dtypes([*graph.input, *graph.output])
        self._compiled: tuple[plait.Model, dict[str, NDArray[Any]]] | None = None

    @property
    def bound_inputs(self) -> list[str]:
        """The inputs that the latest run has made constants."""
        return list(self._compiled[1]) if self._compiled else []

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list in the order of the inputs, or a mapping from their names."""
        feeds = self._feeds(inputs)
        compiled = self._compiled
        if not compiled or not all(np.array_equal(feeds[k], v) for k, v in compiled[1].items()):
            compiled = self._compiled = self._compile(feeds)
        model, bound = compiled
        results = model.run({name: feeds[name] for name in feeds.keys() - bound.keys()})
        return base.namedtupledict("Outputs", self._outputs)(
            *(
                _from_bytes(array, self._narrow[name]) if name in self._narrow else array
                for name, array in zip(self._outputs, results, strict=True)
            )
        )

    def _feeds(self, inputs: Any) -> dict[str, ArrayLike]:
        if not isinstance(inputs, Mapping):
            listed = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(listed) != len(self._inputs):
                raise plait.Error(f"expected the inputs {self._inputs}, but got {len(listed)}")
            inputs = dict(zip(self._inputs, listed, strict=True))
        if inputs.keys() != set(self._inputs):
            raise plait.Error(f"expected the inputs {self._inputs}, but got {list(inputs)}")
        feeds = dict(inputs)
        for name in feeds.keys() & self._narrow.keys():
            if (given := np.asarray(feeds[name]).dtype) != self._narrow[name]:
                raise plait.Error(f"input {name!r} holds {given}; expected {self._narrow[name]}")
            feeds[name] = _to_bytes(np.asarray(feeds[name]))
        return feeds

    def _compile(
        self, feeds: Mapping[str, ArrayLike]
    ) -> tuple[plait.Model, dict[str, NDArray[Any]]]:
        _declare_ranks(self._source, feeds)
        bound: dict[str, NDArray[Any]] = {}
        while True:
            try:
                return plait.compile(self._source, bind=bound, **self._options), bound
            except plait.Error as error:
                wanted = _inputs_to_bind(error) & (feeds.keys() - bound.keys())
                if not wanted:
                    raise
                bound |= {name: np.array(feeds[name]) for name in wanted}


class Backend(base.Backend):
    """Keywords go to `plait.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise plait.Error(f"the device must be 'CPU', but is {device!r}")
        return BackendRep(model, kwargs)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[ArrayLike],
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node at the operator set `opset_version`, or at the latest."""
        helper = onnx.helper
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(domain, opset) for domain in {"", node.domain}],
        )
        # Only a declaration tells which outputs are narrow.
        return cls.run_model(onnx.shape_inference.infer_shapes(model), feeds, device, **kwargs)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
