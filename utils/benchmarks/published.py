"""Fetches or exports published models, and writes each with inputs of two sizes.

The speech is spoken by the Piper voice.
"""

import functools
import importlib.metadata
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accuracy import Array
from data_sets import Source, write_missing
from engines import Feeds, open_session
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

TEXT = (
    "The quick brown fox jumps over the lazy dog, and then it runs back into the forest. "
    "A compiler turns the description of a network into code that a processor can run. "
)
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ. "  # noqa: RUF001
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def packaged(package: str, file: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(file)))


def tokens(repository: str, batch: int, length: int) -> Array:
    stream = transformers.AutoTokenizer.from_pretrained(repository)(TEXT * 12)["input_ids"]
    return np.array([stream[row : row + length] for row in range(batch)], np.int64)


def utterance(repeats: int) -> Feeds:
    """The voice's inputs, with both of its noises set to zero."""
    settings = Path(hf_hub_download(VOICE[0], f"{VOICE[1]}.json")).read_text(encoding="utf-8")
    numbers = json.loads(settings)["phoneme_id_map"]
    spaced = "_".join(f"^{PHONEMES * repeats}$")
    return {
        "input": np.array([[numbers[letter][0] for letter in spaced]], np.int64),
        "input_lengths": np.array([len(spaced)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


@functools.cache
def speech() -> Array:
    """About ten seconds at 16 kHz."""
    voice = open_session(Path(hf_hub_download(*VOICE)), 1)
    wave = voice.run(None, utterance(3))[0].ravel()
    times = np.arange(0, len(wave), 22050 / 16000)
    return np.asarray(np.interp(times, np.arange(len(wave)), wave), np.float32)


def pixels(image: Any) -> Array:
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1)


def photograph(height: int, width: int) -> Array:
    file = packaged("scikit-image", "skimage/data/astronaut.png")
    return pixels(Image.open(file).resize((width, height)))


def pages(batch: int, height: int, width: int) -> Array:
    def page(number: int) -> Array:
        image = Image.new("RGB", (width, height), "white")
        for line, top in enumerate(range(6, height, 56)):
            words = TEXT[4 * (number + line) :]
            ImageDraw.Draw(image).text((8, top), words, "black", ImageFont.load_default(30))
        return pixels(image)

    return np.concatenate([page(number) for number in range(batch)])


def copied(file: str | Path, path: Path, *sets: Feeds) -> list[Feeds]:
    shutil.copyfile(file, path)
    return list(sets)


def exported(
    model: Any,
    forward: Callable[..., Any],
    axes: dict[str, dict[int, str]],
    path: Path,
    *sets: Feeds,
    dynamo: bool = False,
) -> list[Feeds]:
    """Exports with symbolic `axes`, by either of PyTorch's exporters."""
    wrapper = torch.nn.Module()
    wrapper.model, wrapper.forward = model, forward
    example = tuple(torch.from_numpy(array) for array in sets[0].values())
    options: dict[str, Any] = {"dynamic_axes": axes, "opset_version": 18}
    if dynamo:
        options = {"dynamic_shapes": axes, "external_data": False, "verbose": False}
    with torch.no_grad():
        torch.onnx.export(
            wrapper.eval(), example, path, input_names=list(axes), dynamo=dynamo, **options
        )
    return list(sets)


def minilm(path: Path) -> list[Feeds]:
    name = "Xenova/all-MiniLM-L6-v2"

    def feeds(batch: int, length: int) -> Feeds:
        ids = tokens(name, batch, length)
        mask = np.arange(length) < length - 5 * np.arange(batch)[:, None]
        return {"input_ids": ids, "attention_mask": mask * 1, "token_type_ids": ids * 0}

    return copied(hf_hub_download(name, "onnx/model.onnx"), path, feeds(1, 14), feeds(8, 100))


def piper(path: Path) -> list[Feeds]:
    return copied(hf_hub_download(*VOICE), path, utterance(1), utterance(3))


@functools.cache
def whisper() -> tuple[Any, Array]:
    """The model, and the spectrograms of two recordings."""
    name = "openai/whisper-tiny"
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor([speech(), speech()[20000:]], sampling_rate=16000)["input_features"]
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    return model, np.array(features, np.float32)


def whisper_encoder(path: Path) -> list[Feeds]:
    model, features = whisper()
    encoder = model.get_encoder()
    sets = {"features": features[:1]}, {"features": features}
    return exported(encoder, lambda x: encoder(x)[0], {"features": {0: "batch"}}, path, *sets)


def whisper_decoder(path: Path) -> list[Feeds]:
    model, features = whisper()
    with torch.no_grad():
        audio = model.get_encoder()(torch.from_numpy(features[:1]))[0].numpy()

    def forward(ids: Any, audio: Any) -> Any:
        return model(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits

    sets = ({"ids": tokens("openai/whisper-tiny", 1, n), "audio": audio} for n in (4, 45))
    return exported(model, forward, {"ids": {1: "length"}, "audio": {}}, path, *sets, dynamo=True)


def t5(path: Path) -> list[Feeds]:
    name = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(name)

    def forward(ids: Any, mask: Any, answer: Any) -> Any:
        return model(ids, mask, decoder_input_ids=answer, use_cache=False).logits

    def feeds(batch: int, source: int, target: int) -> Feeds:
        ids = tokens(name, batch, source)
        return {"ids": ids, "mask": np.ones_like(ids), "answer": tokens(name, batch, target)}

    source = {0: "batch", 1: "source"}
    axes = {"ids": source, "mask": source, "answer": {0: "batch", 1: "target"}}
    return exported(model, forward, axes, path, feeds(1, 18, 7), feeds(2, 110, 40))


def detr(path: Path) -> list[Feeds]:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    sets = {"image": photograph(320, 416)}, {"image": photograph(600, 800)}
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    return exported(model, lambda image: model(image)[:2], axes, path, *sets)


def wav2vec2(path: Path) -> list[Feeds]:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    sets = ({"wave": speech()[None, :count] / speech().std()} for count in (16000, 80000))
    axes = {"wave": {0: "batch", 1: "samples"}}
    return exported(model, lambda wave: model(wave).logits, axes, path, *sets)


def frames(count: int) -> Array:
    return speech()[4000 : 4000 + count * 576].reshape(count, 576)


def silero(path: Path) -> list[Feeds]:
    def feeds(batch: int) -> Feeds:
        state = np.zeros((2, batch, 128), np.float32)
        return {"input": frames(batch), "state": state, "sr": np.array(16000, np.int64)}

    file = packaged("silero-vad", "silero_vad/data/silero_vad.onnx")
    return copied(file, path, feeds(1), feeds(16))


def silero_sequence(path: Path) -> list[Feeds]:
    state = np.zeros((1, 1, 128), np.float32)
    sets = ({"input": frames(count), "h": state, "c": state} for count in (10, 200))
    file = packaged("silero-vad", "silero_vad/data/silero_vad_16k_sequence.onnx")
    return copied(file, path, *sets)


def rapidocr(name: str, *sizes: tuple[int, int, int]) -> Source:
    return lambda path: copied(
        packaged("rapidocr", f"rapidocr/models/{name}.onnx"),
        path,
        *({"x": pages(*size)} for size in sizes),
    )


def magika(path: Path) -> list[Feeds]:
    files = [Path(module.__file__ or "").read_bytes() for module in (json, shutil, functools, np)]
    rows = np.array([list(file[:1024] + file[-1024:]) for file in files], np.int32)
    file = packaged("magika", "magika/models/standard_v3_3/model.onnx")
    return copied(file, path, {"bytes": rows[:1]}, {"bytes": rows})


SOURCES: dict[str, Source] = {
    "minilm": minilm,
    "piper": piper,
    "silero-vad": silero,
    "silero-vad-sequence": silero_sequence,
    "rapidocr-detect": rapidocr("PP-OCRv6_det_small", (1, 224, 320), (1, 736, 960)),
    "rapidocr-classify": rapidocr("ch_ppocr_mobile_v2.0_cls_mobile", (1, 48, 192), (6, 48, 192)),
    "rapidocr-recognize": rapidocr("PP-OCRv6_rec_small", (1, 48, 320), (6, 48, 700)),
    "magika": magika,
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": whisper_decoder,
    "t5-small": t5,
    "detr": detr,
    "wav2vec2": wav2vec2,
}


if __name__ == "__main__":
    sys.exit(write_missing(SOURCES, sys.argv[1:]))
