"""Folders in the layout of ONNX's test data: model.onnx, and test_data_set_N/{in,out}put_M.pb."""

from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
from accuracy import Array
from engines import Feeds, open_session

# Writes a model to a path, and gives its sets of inputs.
Source = Callable[[Path], list[Feeds]]


def write(source: Source, folder: Path) -> None:
    """Records the outputs of ONNX Runtime. The folder appears only when it is complete."""
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    sets = source(partial / "model.onnx")
    session = open_session(partial / "model.onnx", 1)
    names = [output.name for output in session.get_outputs()]
    for number, feeds in enumerate(sets):
        data = partial / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        outputs = dict(zip(names, session.run(None, feeds), strict=True))
        for role, arrays in ("input", feeds), ("output", outputs):
            for position, (port, array) in enumerate(arrays.items()):
                tensor = onnx.numpy_helper.from_array(array, port)
                onnx.save_tensor(tensor, data / f"{role}_{position}.pb")
    partial.replace(folder)


def read(folder: Path) -> Iterator[tuple[Feeds, list[Array]]]:
    def tensors(data: Path, role: str) -> Feeds:
        count = len(list(data.glob(f"{role}_*.pb")))
        loaded = (onnx.load_tensor(data / f"{role}_{number}.pb") for number in range(count))
        return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in loaded}

    for data in sorted(folder.glob("test_data_set_*")):
        yield tensors(data, "input"), list(tensors(data, "output").values())


def write_missing(sources: dict[str, Source], arguments: list[str]) -> str | None:
    """The command line of a script that makes such folders. It returns a complaint, if any."""
    if not arguments or not sources.keys() >= set(arguments[1:]):
        return f"expected FOLDER [NAME...], with names from: {' '.join(sources)}"
    for name in arguments[1:] or sources:
        if not (folder := Path(arguments[0], name)).exists():
            write(sources[name], folder)
    return None
