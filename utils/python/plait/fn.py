"""The functions of scalar expressions, by their names in the text.

Operations (`fn.exp(x)`, `fn.select(c, a, b)`), casts (`fn.f32(i)`) and the built-in reducers
(`fn.sum(x)`, `fn.argmax(x, k)`) all come from the compiler's tables.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plait import _native
from plait._native import Expr, Reducer


@dataclass(eq=False)
class Reduction:
    """The right side of a block that reduces. One of a tuple unpacks into its targets."""

    reducer: Reducer | str
    values: Sequence[Expr | float]

    def __iter__(self) -> Iterator[Reduction]:
        return iter([self] * len(self.values))


def reducer(
    combine: Callable[..., Any],
    *,
    identity: float | Sequence[float],
    dtype: str | Sequence[str] = "f32",
    name: str | None = None,
) -> Callable[..., Reduction]:
    """Defines a reducer, and checks its laws.

    `combine` takes the components of one tuple and then those of another, and gives their
    combination. The reducer is named after it unless `name` is given.
    """
    starts = identity if isinstance(identity, Sequence) else [identity]
    width = len(starts)
    dtypes = [dtype] * width if isinstance(dtype, str) else list(dtype)
    names = list(inspect.signature(combine).parameters)
    if len(dtypes) != width or len(names) != 2 * width:
        _native.refuse(
            f"an identity of {width} values needs {width} types and a function of {2 * width} "
            f"parameters, found {len(dtypes)} and {len(names)}"
        )
    results = combine(*map(_native.parameter, names, dtypes * 2))
    results = results if isinstance(results, Sequence) else [results]
    if len(results) != width:
        _native.refuse(f"expected {width} results from the reducer, found {len(results)}")
    defined = _native.reducer(
        name or combine.__name__.strip("<>"),
        names[:width],
        names[width:],
        list(map(_native.expr, starts, dtypes)),
        list(map(_native.expr, results, dtypes)),
    )
    return lambda *values: Reduction(defined, values)


def fail(message: str, dtype: str = "f32") -> Expr:
    """Makes the running call fail, if `select` chooses it."""
    return _native.failure(message, dtype)


def __getattr__(name: str) -> Callable[..., Any]:
    if name in _native.reducer_names:
        return lambda *values: Reduction(name, values)
    if name in _native.function_names:
        return lambda *operands: _native.call(name, operands)
    raise AttributeError(f"plait.fn has no '{name}'; it has {', '.join(__dir__())}")


def __dir__() -> list[str]:
    return sorted(["fail", "reducer", *_native.function_names, *_native.reducer_names])
