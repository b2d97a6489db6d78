"""Quantizes a float model with ONNX Runtime's own tools, for timing beside it.

The target is a folder with model.onnx and test_data_set_N/{input,output}_M.pb, whose outputs are
ONNX Runtime's. The source is such a folder, whose inputs calibrate the model, or an ONNX file, for
which the inputs are random.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import onnxruntime
from engines import Feeds
from onnx import numpy_helper
from onnxruntime import quantization
from race import make_feeds


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Feeds]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def static(operators: list[str] | None, source: Path, target: Path, samples: list[Feeds]) -> None:
    """Weights of 7 bits keep ONNX Runtime's sums from saturating on a CPU without VNNI."""
    quantization.quantize_static(
        source,
        target,
        Calibration(samples),
        op_types_to_quantize=operators,
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def dynamic(source: Path, target: Path, _: list[Feeds]) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def weights(bits: int, source: Path, target: Path, _: list[Feeds]) -> None:
    """Gives each constant matrix to a MatMulNBits, in blocks of 32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), bits, block_size=32, is_symmetric=True)
    quantizer.model.replace_gemm_with_matmul()
    quantizer.process()
    onnx.save(quantizer.model.model, target)


METHODS: dict[str, Callable[[Path, Path, list[Feeds]], None]] = {
    "static": partial(static, None),
    "static-matmul": partial(static, ["MatMul"]),
    "dynamic": dynamic,
    "weights-8": partial(weights, 8),
    "weights-4": partial(weights, 4),
}


def read_inputs(folder: Path) -> Feeds:
    files = sorted(folder.glob("input_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in map(onnx.load_tensor, files)}


def record(case: Path, samples: list[Feeds]) -> None:
    session = onnxruntime.InferenceSession(case / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    for number, feeds in enumerate(samples):
        folder = case / f"test_data_set_{number}"
        folder.mkdir(exist_ok=True)
        outputs = dict(zip(names, session.run(None, feeds), strict=True))
        for role, arrays in (("input", feeds), ("output", outputs)):
            for position, (name, array) in enumerate(arrays.items()):
                tensor = numpy_helper.from_array(array, name)
                onnx.save_tensor(tensor, folder / f"{role}_{position}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    if args.source.is_file():
        source, samples = args.source, [make_feeds(args.source)]
    else:
        source = args.source / "model.onnx"
        samples = [read_inputs(folder) for folder in sorted(args.source.glob("test_data_set_*"))]
    if not samples:
        parser.error(f"{args.source} is neither a file nor a folder with test_data_set_N")
    target = args.target / "model.onnx"
    if target.resolve() == source.resolve():
        parser.error("the target would overwrite the source")
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    args.target.mkdir(parents=True, exist_ok=True)
    METHODS[args.method](source, target, samples)
    record(args.target, samples)


if __name__ == "__main__":
    main()
