"""Builds the record of a kernel from Python statements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from plait import _native, ir
from plait._native import Expr, here, refuse
from plait.fn import Reduction


def type_of(dtype: str, shape: Sequence[ir.Index | str]) -> ir.Type:
    """A dimension that is a string is the symbol of that name."""
    sizes = [_native.symbol(size) if isinstance(size, str) else size for size in shape]
    return _native.checked_type(ir.Type(dtype, sizes))


@dataclass
class _Assignment:
    target: ir.Access
    dtype: str
    value: Expr | float | Reduction


class Buffer:
    """Indexing it is a load, and assigning to an element is a store."""

    def __init__(self, builder: KernelBuilder, record: ir.Buffer) -> None:
        self._builder = builder
        self.name = record.name
        self.dtype = record.type.dtype
        self.shape = record.type.shape

    def _access(self, indices: ir.Index | tuple[ir.Index, ...]) -> ir.Access:
        indices = indices if isinstance(indices, tuple) else (indices,)
        if len(indices) != len(self.shape):
            refuse(f"'{self.name}' has rank {len(self.shape)}, but {len(indices)} indices")
        return ir.Access(self.name, indices)

    def __getitem__(self, indices: ir.Index | tuple[ir.Index, ...]) -> Expr:
        return _native.element(self._access(indices), self.dtype)

    def __setitem__(
        self, indices: ir.Index | tuple[ir.Index, ...], value: Expr | float | Reduction
    ) -> None:
        self._builder._assign(_Assignment(self._access(indices), self.dtype, value))

    # Python would otherwise iterate by indexing, without end.
    __iter__ = None


class KernelBuilder:
    """What `Module.kernel` gives. Its methods mirror the text."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._location = here()
        self._inputs: list[ir.Buffer] = []
        self._outputs: list[ir.Buffer] = []
        self._sizes: list[str] = []
        self._scalars: list[ir.Scalar] = []
        self._requirements: list[ir.Requirement] = []
        self._body: list[ir.Stmt] = []
        # Not None inside a block.
        self._assignments: list[_Assignment] | None = None
        self._is_done = False

    def input(self, name: str, dtype: str, shape: Sequence[ir.Index | str]) -> Buffer:
        self._inputs.append(ir.Buffer(name, type_of(dtype, shape)))
        return Buffer(self, self._inputs[-1])

    def output(self, name: str, dtype: str, shape: Sequence[ir.Index | str]) -> Buffer:
        self._outputs.append(ir.Buffer(name, type_of(dtype, shape)))
        return Buffer(self, self._outputs[-1])

    def alloc(self, name: str, dtype: str, shape: Sequence[ir.Index | str]) -> Buffer:
        record = ir.Buffer(name, type_of(dtype, shape))
        self._add(ir.Alloc(record, location=here()))
        return Buffer(self, record)

    def size(self, name: str) -> Expr:
        """A symbol that no input binds, which a call gives as an attribute."""
        self._sizes.append(name)
        return _native.symbol(name)

    def scalar(self, name: str, dtype: str) -> Expr:
        """A value that a call gives as an attribute."""
        value = _native.parameter(name, dtype)
        self._scalars.append(ir.Scalar(name, dtype))
        return value

    def require(self, condition: Expr | bool, message: str) -> None:
        self._requirements.append(ir.Requirement(_native.expr(condition, "bool"), message))

    @contextmanager
    def block(
        self, name: str, /, *, reduce: Mapping[str, ir.Index] | None = None, **spatial: ir.Index
    ) -> Iterator[Any]:
        """Gives the spatial axes and then the reduce axes: a tuple, unless there is just one.

        The body assigns to the block's targets. The block stands in one loop for each axis.
        """
        location = here()
        axes = [ir.Axis(v, "spatial", n, _native.symbol(v)) for v, n in spatial.items()]
        axes += [ir.Axis(v, "reduce", n, _native.symbol(v)) for v, n in (reduce or {}).items()]
        self._check_open()
        assignments: list[_Assignment] = []
        self._assignments = assignments
        try:
            yield axes[0].binding if len(axes) == 1 else tuple(axis.binding for axis in axes)
        finally:
            self._assignments = None
        targets = [assignment.target for assignment in assignments]
        stmt: ir.Stmt = ir.Block(
            name, axes, (), targets, *_right_side(assignments), location=location
        )
        for axis in reversed(axes):
            stmt = ir.For(axis.name, axis.extent, "serial", [stmt], location=location)
        self._add(stmt)

    @contextmanager
    def loop(self, name: str, extent: ir.Index, kind: ir.LoopKind = "serial") -> Iterator[Expr]:
        body: list[ir.Stmt] = []
        self._add(ir.For(name, extent, kind, body, location=here()))
        with self._inside(body):
            yield _native.symbol(name)

    @contextmanager
    def if_(self, condition: Expr | bool) -> Iterator[None]:
        body: list[ir.Stmt] = []
        self._add(ir.If(_native.expr(condition, "bool"), body, location=here()))
        with self._inside(body):
            yield

    @contextmanager
    def else_(self) -> Iterator[None]:
        branch = self._body[-1] if self._body else None
        if not isinstance(branch, ir.If) or branch.else_body:
            refuse("else_ must come directly after an if_")
        branch.else_body = body = list[ir.Stmt]()
        with self._inside(body):
            yield

    @contextmanager
    def while_(self, condition: Expr | bool) -> Iterator[None]:
        body: list[ir.Stmt] = []
        self._add(ir.While(_native.expr(condition, "bool"), body, location=here()))
        with self._inside(body):
            yield

    @contextmanager
    def _inside(self, body: list[ir.Stmt]) -> Iterator[None]:
        outer, self._body = self._body, body
        try:
            yield
        finally:
            self._body = outer

    def _check_open(self) -> None:
        if self._is_done:
            refuse(f"the kernel '{self._name}' is finished, since its 'with' has ended")
        if self._assignments is not None:
            refuse("a block holds only assignments")

    def _add(self, stmt: ir.Stmt) -> None:
        self._check_open()
        self._body.append(stmt)

    def _assign(self, assignment: _Assignment) -> None:
        if self._assignments is not None:
            self._assignments.append(assignment)
        elif isinstance(assignment.value, Reduction):
            refuse("a reduction must stand in a block")
        else:
            value = _native.expr(assignment.value, assignment.dtype)
            self._add(ir.Store(assignment.target, value, location=here()))

    def _finish(self) -> ir.Kernel:
        self._is_done = True
        return ir.Kernel(
            self._name,
            "unscheduled",
            self._inputs,
            self._outputs,
            self._sizes,
            self._scalars,
            self._requirements,
            self._body,
            self._location,
        )


def _right_side(assignments: list[_Assignment]) -> tuple[_native.Reducer | None, list[Expr]]:
    """The reducer and the values of a block."""
    dtypes = [assignment.dtype for assignment in assignments]
    sides = [assignment.value for assignment in assignments]
    plain = [side for side in sides if not isinstance(side, Reduction)]
    if len(plain) == len(sides):
        return None, list(map(_native.expr, plain, dtypes))
    reduction = next(side for side in sides if isinstance(side, Reduction))
    if len(sides) != len(reduction.values) or any(side is not reduction for side in sides):
        refuse("a block that reduces has one assignment, with a target for each of its values")
    values = list(map(_native.expr, reduction.values, dtypes))
    if isinstance(reduction.reducer, str):
        return _native.builtin_reducer(reduction.reducer, [v.dtype for v in values]), values
    return reduction.reducer, values
