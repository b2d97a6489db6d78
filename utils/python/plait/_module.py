"""Modules and schedules: the IR, passes and primitives of `plait-opt`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Unpack

from plait import _native, ir
from plait._graphs import FuncBuilder
from plait._kernels import KernelBuilder
from plait._options import ModelProto, PassOptions, Path, ReadOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Module:
    """A whole program at any stage. It always verifies: a change that fails changes nothing."""

    def __init__(self) -> None:
        self._handle = _native.Module()

    @classmethod
    def _of(cls, handle: _native.Module) -> Module:
        module = cls()
        module._handle = handle
        return module

    def __str__(self) -> str:
        """The text, with large constants elided."""
        return str(self._handle)

    def __copy__(self) -> Module:
        return read(self)

    def save(self, path: Path) -> None:
        """Writes `X.plait`, and its large constants to `X.weights` beside it."""
        self._handle.save(path)

    @property
    def kernels(self) -> dict[str, ir.Kernel]:
        """A copy of each kernel, by name."""
        return self._handle.kernels()

    @property
    def funcs(self) -> dict[str, ir.Func]:
        """A copy of each function, by name."""
        return self._handle.funcs()

    def add(self, item: ir.Kernel | ir.Func) -> None:
        """Adds a kernel or a function, in the place of one that has its name."""
        if isinstance(item, ir.Func):
            self._handle.add_func(item)
        else:
            self._handle.add_kernel(item)

    @contextmanager
    def kernel(self, name: str) -> Iterator[KernelBuilder]:
        """Builds a kernel, which is verified and added when the `with` ends."""
        builder = KernelBuilder(name)
        yield builder
        self.add(builder._finish())

    @contextmanager
    def func(self, name: str = "main") -> Iterator[FuncBuilder]:
        """Builds a function, which is added when the `with` ends."""
        builder = FuncBuilder(name, self._handle)
        yield builder
        self.add(builder._finish())

    def run_passes(self, *passes: str, **options: Unpack[PassOptions]) -> None:
        """Runs passes in order. Each is a flag of `plait-opt` without its dashes."""
        self._handle.run_passes(passes, options)

    def lower(
        self, stage: Literal["graph", "loops", "scheduled"], **options: Unpack[PassOptions]
    ) -> None:
        """Runs the compiler's pipeline up to a stage of `--emit`."""
        self.run_passes(*_native.passes_to(stage), **options)

    def schedule(self, kernel: str) -> Schedule:
        """Schedules a kernel by hand. After one step, it gets no default schedule."""
        return Schedule(self._handle, kernel)

    def interpret(self, inputs: Mapping[str, ArrayLike], /) -> list[NDArray[Any]]:
        """Runs the entry function in the reference interpreter, one element at a time."""
        return self._handle.interpret(dict(inputs))


class Schedule:
    """Edits one kernel of a module in place. `str` gives its steps as a script.

    Each of `plait.primitives` is a method, which takes and gives loops, blocks and buffers by
    name. It returns the names of what it makes: `None`, one, or a tuple. The keyword `names`
    chooses them.
    """

    def __init__(self, module: _native.Module, kernel: str) -> None:
        self._module = module
        self._script = module.script(kernel)

    def __str__(self) -> str:
        return str(self._script)

    def __getattr__(self, primitive: str) -> Callable[..., Any]:
        if primitive not in _native.primitives:
            known = ", ".join(_native.primitives)
            raise AttributeError(f"there is no primitive '{primitive}'; the primitives are {known}")

        def apply(*arguments: object, names: str | Sequence[str] = ()) -> Any:
            names = [names] if isinstance(names, str) else list(names)
            made = self._module.apply(self._script, primitive, arguments, names)
            return made[0] if len(made) == 1 else made or None

        apply.__name__ = primitive
        apply.__doc__ = _native.primitives[primitive]
        return apply

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_native.primitives]


def parse(text: str, *, name: str = "<string>") -> Module:
    """Parses and verifies the text of a module. Errors call it `name`."""
    return Module._of(_native.parse(text, name))


def read(model: Path | bytes | ModelProto | Module, **options: Unpack[ReadOptions]) -> Module:
    """Reads whatever `compile` takes, without running a pass."""
    return Module._of(_native.read(model, options))
