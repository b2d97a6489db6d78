"""Copies of the parts of a module, as plain records. docs/language.md says what they mean.

Changing a record changes no module until `Module.add` takes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from plait._native import Expr, Location, Reducer

if TYPE_CHECKING:
    from numpy.typing import NDArray

Index: TypeAlias = int | Expr
Attribute: TypeAlias = Index | float | str | Sequence[Index] | Sequence[float]
LoopKind: TypeAlias = Literal["serial", "parallel", "vectorized", "unrolled"]

# Records.cpp reads and writes the positional fields in the order that they have here.


@dataclass(eq=False)
class Type:
    dtype: str
    shape: Sequence[Index]

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(eq=False)
class Buffer:
    name: str
    type: Type


@dataclass(eq=False)
class Access:
    buffer: str
    indices: Sequence[Index]


@dataclass(eq=False)
class Stmt:
    location: Location | None = field(default=None, kw_only=True, repr=False)


@dataclass(eq=False)
class For(Stmt):
    var: str
    extent: Index
    kind: LoopKind
    body: Sequence[Stmt]


@dataclass(eq=False)
class Axis:
    name: str
    kind: Literal["spatial", "reduce"]
    extent: Index
    binding: Index


@dataclass(eq=False)
class Block(Stmt):
    """It runs where every guard is at least zero."""

    name: str
    axes: Sequence[Axis]
    guards: Sequence[Index]
    targets: Sequence[Access]
    reducer: Reducer | None
    values: Sequence[Expr]


@dataclass(eq=False)
class Alloc(Stmt):
    buffer: Buffer
    is_rolling: bool = False


@dataclass(eq=False)
class Store(Stmt):
    target: Access
    value: Expr


@dataclass(eq=False)
class If(Stmt):
    condition: Expr
    then_body: Sequence[Stmt]
    else_body: Sequence[Stmt] = ()


@dataclass(eq=False)
class While(Stmt):
    condition: Expr
    body: Sequence[Stmt]


@dataclass(eq=False)
class Prefetch(Stmt):
    address: Access
    distance: Index
    is_streaming: bool = False


@dataclass(eq=False)
class Scalar:
    name: str
    dtype: str


@dataclass(eq=False)
class Requirement:
    condition: Expr
    message: str


@dataclass(eq=False)
class Kernel:
    name: str
    stage: Literal["unscheduled", "scheduled", "lowered"]
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    sizes: Sequence[str]
    scalars: Sequence[Scalar]
    requirements: Sequence[Requirement]
    body: Sequence[Stmt]
    location: Location | None = field(default=None, repr=False)

    def walk(self) -> Iterator[Stmt]:
        """Every statement, parents first."""
        return _walk(self.body)


def _walk(body: Sequence[Stmt]) -> Iterator[Stmt]:
    for stmt in body:
        yield stmt
        if isinstance(stmt, For | While):
            yield from _walk(stmt.body)
        elif isinstance(stmt, If):
            yield from _walk([*stmt.then_body, *stmt.else_body])


@dataclass(eq=False)
class Value:
    """Each use of a value is the same object. Names need not be unique."""

    name: str
    type: Type
    constant: NDArray[Any] | None = field(default=None, repr=False)


@dataclass(eq=False)
class Node:
    """`op` is the name of an operator, or `call` if there is a callee."""

    op: str
    callee: str | None
    operands: Sequence[Value]
    attributes: dict[str, Attribute]
    results: Sequence[Value]
    regions: Sequence[Region] = ()
    location: Location | None = field(default=None, repr=False)


@dataclass(eq=False)
class Region:
    parameters: Sequence[Value]
    nodes: Sequence[Node]
    results: Sequence[Value]

    def walk(self) -> Iterator[Node]:
        """Every node, each before those in its regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


@dataclass(eq=False)
class Func:
    name: str
    body: Region
    result_names: Sequence[str]
    location: Location | None = field(default=None, repr=False)

    def walk(self) -> Iterator[Node]:
        """Every node, each before those in its regions."""
        return self.body.walk()
