"""Measures how close plait's and ONNX Runtime's quantizers keep trained models to float.

Both calibrate on the same samples, and are measured on others. The images are crops of the
photographs that come with scikit-image, and the texts are sentences of Python's own manual. No
photograph, and no topic of the manual, serves both for calibration and for measuring.
"""

import argparse
import importlib.util
import logging
import random
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
from arguments import make_parser, positive
from engines import Feeds
from numpy.typing import NDArray
from onnxruntime import quantization
from quantized import Calibration

import plait

PHOTOGRAPHS = [
    *["astronaut.png", "chelsea.png", "rocket.jpg", "coffee.png", "camera.png", "coins.png"],
    *["motorcycle_left.png", "grass.png", "brick.png", "hubble_deep_field.jpg"],
]
# What ONNX Runtime's quantizer is tried with, beside weights for each channel.
PEER_OPTIONS: dict[str, dict[str, object]] = {
    "min-max": {},
    "percentile": {"calibrate_method": quantization.CalibrationMethod.Percentile},
    "products only": {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"]},
}

Rows = NDArray[np.float32]


@dataclass
class Case:
    model: Path
    calibration: list[Feeds]
    unseen: list[Feeds]


def crops(names: list[str], count: int) -> Iterator[Feeds]:
    import torchvision.transforms.functional as vision
    from PIL import Image

    package = importlib.util.find_spec("skimage")
    if not package or not package.origin:
        raise SystemExit("the photographs come from scikit-image, which is not installed")
    chance = random.Random(0)
    for number in range(count):
        image = Image.open(Path(package.origin).with_name("data") / names[number % len(names)])
        size = int(min(image.size) * chance.uniform(0.5, 1))
        left, top = (chance.randint(0, side - size) for side in image.size)
        crop = image.convert("RGB").crop((left, top, left + size, top + size)).resize((224, 224))
        pixels = vision.to_tensor(crop)
        pixels = vision.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        yield {"image": pixels[None].numpy()}


def resnet50(cache: Path, calibration: int, unseen: int) -> Case:
    path = cache / "resnet50.a1_in1k.onnx"
    if not path.exists():
        import timm
        import torch

        network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(network, example, path, input_names=["image"], dynamo=False)
    return Case(
        path, list(crops(PHOTOGRAPHS[::2], calibration)), list(crops(PHOTOGRAPHS[1::2], unseen))
    )


def minilm(_: Path, calibration: int, unseen: int) -> Case:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    # This is sentence-transformers/all-MiniLM-L6-v2 as ONNX.
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    # ONNX Runtime's histograms need samples of one shape.
    length = 24
    tokenizer.enable_truncation(length)
    taken: set[str] = set()

    def sentences(names: list[str], count: int) -> list[Feeds]:
        text = " ".join(word for name in names for word in topics[name].split())
        found = set(re.findall(r"[A-Z][a-z]+ [A-Za-z ,-]{80,}\.", text)) - taken
        taken.update(found)
        encoded = [tokenizer.encode(sentence).ids for sentence in sorted(found)]
        rows = random.Random(0).sample([ids for ids in encoded if len(ids) == length], count)
        return [
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
            for ids in np.array(rows)[:, None]
        ]

    names = sorted(topics)
    path = Path(hf_hub_download(repository, "onnx/model.onnx"))
    return Case(path, sentences(names[::2], calibration), sentences(names[1::2], unseen))


CASES: dict[str, Callable[[Path, int, int], Case]] = {"resnet50": resnet50, "minilm": minilm}


def results(run: Callable[[Feeds], list[Rows]], samples: list[Feeds]) -> Rows:
    """One row for each sample: the logits, or the mean of the tokens' embeddings."""
    outputs = [run(feeds)[0][0] for feeds in samples]
    return np.stack([row.mean(axis=0) if row.ndim == 2 else row for row in outputs])


def in_peer(model: Path, samples: list[Feeds]) -> Rows:
    session = onnxruntime.InferenceSession(model)
    return results(lambda feeds: session.run(None, feeds), samples)


def show(title: str, found: Rows, exact: Rows) -> None:
    # Logits that all move alike mean the same.
    found, exact = (rows - rows.mean(axis=1, keepdims=True) for rows in (found, exact))
    norms = [np.linalg.norm(rows, axis=1) for rows in (found, exact, found - exact)]
    cosine = np.mean((found * exact).sum(axis=1) / norms[0] / norms[1])
    error = np.mean(norms[2] / norms[1])
    agreement = np.mean(found.argmax(axis=1) == exact.argmax(axis=1))
    print(f"  {title:<32} error {error:6.2%}  cosine {cosine:.4f}  same peak {agreement:4.0%}")


def compare(case: Case, args: argparse.Namespace, folder: Path) -> None:
    exact = in_peer(case.model, case.unseen)
    for method in args.methods:
        model = plait.quantize(case.model, case.calibration, method=method)
        show(f"plait, {method}", results(plait.compile(model).run, case.unseen), exact)
    for bits in args.weights_only:
        model = plait.quantize(case.model, weights_only=bits)
        show(f"plait, {bits}-bit weights", results(plait.compile(model).run, case.unseen), exact)
    # ONNX Runtime's quantizer leaves an old opset as it is, and then writes an invalid model.
    source = onnx.load(case.model)
    if source.opset_import[0].version < 13:
        source = onnx.version_converter.convert_version(source, 13)
    onnx.save(source, folder / "source.onnx")
    for title in args.peer:
        try:
            quantization.quantize_static(
                folder / "source.onnx",
                folder / "peer.onnx",
                Calibration(case.calibration),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                **PEER_OPTIONS[title],
            )
        except ValueError as error:
            print(f"  ONNX Runtime, {title}: {error}")
            continue
        show(f"ONNX Runtime, {title}", in_peer(folder / "peer.onnx", case.unseen), exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cache", type=Path, default=make_parser(None).get_default("cache"))
    add("--models", nargs="+", choices=CASES, default=list(CASES))
    methods = ["minmax", "percentile", "mse"]
    add("--methods", nargs="*", choices=methods, default=methods)
    add("--weights-only", nargs="*", type=int, choices=[8, 4], default=[8, 4])
    add("--peer", nargs="*", choices=PEER_OPTIONS, default=list(PEER_OPTIONS))
    add("--calibration", type=positive, default=20, help="samples (default: %(default)s)")
    add("--unseen", type=positive, default=50, help="samples (default: %(default)s)")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    args.cache.mkdir(parents=True, exist_ok=True)
    for name in args.models:
        case = CASES[name](args.cache, args.calibration, args.unseen)
        print(name)
        with tempfile.TemporaryDirectory() as folder:
            compare(case, args, Path(folder))


if __name__ == "__main__":
    main()
