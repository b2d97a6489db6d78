"""Builds the record of a function from Python expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from plait import _native, ir
from plait._kernels import type_of
from plait._native import here, refuse

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    Operand: TypeAlias = "Tensor | ArrayLike"


def _forward(op: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: self._builder._apply(op, False, (self, other), {})[0]


def _backward(op: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: self._builder._apply(op, False, (other, self), {})[0]


class Tensor:
    """A value of a function under construction."""

    def __init__(self, builder: FuncBuilder, value: ir.Value) -> None:
        self._builder = builder
        self._value = value
        self.dtype = value.type.dtype
        self.shape = value.type.shape

    def __repr__(self) -> str:
        return f"<Tensor {self._value.type}>"

    def __bool__(self) -> bool:
        refuse("only the running model knows the value of a tensor; use select")

    def __neg__(self) -> Tensor:
        return self._builder._apply("neg", False, (self,), {})[0]

    __add__, __radd__ = _forward("add"), _backward("add")
    __sub__, __rsub__ = _forward("sub"), _backward("sub")
    __mul__, __rmul__ = _forward("mul"), _backward("mul")
    __truediv__, __rtruediv__ = _forward("div"), _backward("div")
    __pow__, __rpow__ = _forward("pow"), _backward("pow")
    __matmul__, __rmatmul__ = _forward("matmul"), _backward("matmul")
    __lt__, __le__ = _forward("lt"), _forward("le")
    __gt__, __ge__ = _forward("gt"), _forward("ge")
    # An array on the left then leaves its operators to this class.
    __array_ufunc__ = None


class FuncBuilder:
    """What `Module.func` gives.

    Each operator is a method, whose keywords are its attributes: `f.softmax(x, axis=1)`. It
    gives a `Tensor`, or a tuple of several. An operand that is an array becomes a constant, and
    a number becomes one of the type of the last tensor among the operands.
    """

    def __init__(self, name: str, module: _native.Module) -> None:
        self._name = name
        self._module = module
        self._location = here()
        self._parameters: list[ir.Value] = []
        self._nodes: list[ir.Node] = []
        self._results: dict[str, ir.Value] = {}
        self._is_done = False

    def input(self, name: str, dtype: str, shape: Sequence[ir.Index | str]) -> Tensor:
        if any(name == parameter.name for parameter in self._parameters):
            refuse(f"the input '{name}' is defined twice")
        self._parameters.append(ir.Value(name, type_of(dtype, shape)))
        return Tensor(self, self._parameters[-1])

    def output(self, name: str, value: Operand) -> None:
        if name in self._results:
            refuse(f"the output '{name}' is defined twice")
        self._results[name] = self._operand(value, None)

    def constant(self, array: ArrayLike, name: str = "constant") -> Tensor:
        copy = np.array(array)
        return Tensor(self, ir.Value(name, _native.type_of(copy), copy))

    def call(self, callee: str, /, *operands: Operand, **attributes: ir.Attribute) -> Any:
        """Calls a kernel or function that the module already has."""
        return _one_or_all(self._apply(callee, True, operands, attributes))

    def op(self, name: str, /, *operands: Operand, **attributes: ir.Attribute) -> Any:
        """Applies an operator by its name, for those that Python reserves, such as `and`."""
        return _one_or_all(self._apply(name, False, operands, attributes))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _native.operator_names:
            known = ", ".join(sorted(_native.operator_names))
            raise AttributeError(f"there is no operator '{name}'; the operators are {known}")
        return partial(self.op, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_native.operator_names]

    def _operand(self, operand: Operand, dtype: str | None) -> ir.Value:
        if self._is_done:
            refuse(f"the function '{self._name}' is finished, since its 'with' has ended")
        if isinstance(operand, Tensor):
            if operand._builder is not self:
                refuse(f"this tensor belongs to the function '{operand._builder._name}'")
            return operand._value
        if dtype and isinstance(operand, Real):
            return self.constant(_native.scalar_array(operand, dtype))._value
        return self.constant(operand)._value

    def _apply(
        self,
        name: str,
        is_call: bool,
        operands: Sequence[Operand],
        attributes: dict[str, ir.Attribute],
    ) -> tuple[Tensor, ...]:
        dtypes = [operand.dtype for operand in operands if isinstance(operand, Tensor)]
        values = [self._operand(operand, dtypes[-1] if dtypes else None) for operand in operands]
        types = self._module.infer(name, is_call, [value.type for value in values], attributes)
        results = [ir.Value(name, result) for result in types]
        op, callee = ("call", name) if is_call else (name, None)
        self._nodes.append(ir.Node(op, callee, values, attributes, results, location=here()))
        return tuple(Tensor(self, result) for result in results)

    def _finish(self) -> ir.Func:
        self._is_done = True
        body = ir.Region(self._parameters, self._nodes, list(self._results.values()))
        return ir.Func(self._name, body, list(self._results), self._location)


def _one_or_all(results: tuple[Tensor, ...]) -> Any:
    return results[0] if len(results) == 1 else results
