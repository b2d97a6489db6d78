"""Generates text with distilgpt2 in plait and in ONNX Runtime, and compares tokens and times.

plait keeps the key-value cache as state. ONNX Runtime gets each call's cache back, uncopied.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import networks
import numpy as np
import torch
import transformers
from accuracy import Array
from arguments import make_parser, positive
from engines import open_session

import plait

MODEL = "distilbert/distilgpt2"

# Gives the logits of the token after these, and remembers them.
Step = Callable[[Array], Array]


def cache_ports(config: transformers.GPT2Config) -> dict[str, str]:
    parts = [f"{layer}.{kind}" for layer in range(config.n_layer) for kind in ("key", "value")]
    return {f"past.{part}": f"present.{part}" for part in parts}


def blank_cache(config: transformers.GPT2Config, length: int) -> Array:
    return np.zeros((1, config.n_head, length, config.n_embd // config.n_head), np.float32)


def export(config: transformers.GPT2Config, path: Path) -> None:
    ports = cache_ports(config)
    step = networks.decoder_step(transformers.GPT2LMHeadModel.from_pretrained(MODEL)).eval()
    past = (torch.from_numpy(blank_cache(config, 5)) for _ in ports)
    networks.export(
        step,
        (torch.zeros(1, 3, dtype=torch.int64), *past),
        path,
        input_names=["tokens", *ports],
        output_names=["logits", *ports.values()],
        dynamic_axes={"tokens": {1: "new"}} | {name: {2: "seen"} for name in ports},
    )


def start_plait(path: Path, config: transformers.GPT2Config, threads: int) -> Callable[[], Step]:
    model = plait.compile(path, state=cache_ports(config), threads=threads)

    def start() -> Step:
        model.reset()
        return lambda tokens: model.run({"tokens": tokens})[0]

    return start


def start_peer(path: Path, config: transformers.GPT2Config, threads: int) -> Callable[[], Step]:
    session = open_session(path, threads)
    ports = cache_ports(config)

    def start() -> Step:
        cache = dict.fromkeys(ports, blank_cache(config, 0))

        def step(tokens: Array) -> Array:
            logits, *present = session.run(None, {"tokens": tokens, **cache})
            cache.update(zip(ports, present, strict=True))
            return np.asarray(logits)

        return step

    return start


def generate(step: Step, prompt: list[int], count: int) -> list[int]:
    tokens: list[int] = []
    for _ in range(count):
        tokens.append(int(step(np.array([tokens[-1:] or prompt], np.int64)).argmax()))
    return tokens


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--prompt", default="The history of the steam engine begins with")
    parser.add_argument("--tokens", type=positive, default=64, help="(default: %(default)s)")
    options = parser.parse_args()

    config = transformers.GPT2Config.from_pretrained(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.encode(options.prompt)
    path = options.cache / "distilgpt2.onnx"
    if not path.exists():
        export(config, path)
    engines = {
        "plait": start_plait(path, config, options.threads),
        "ONNX Runtime": start_peer(path, config, options.threads),
    }
    times: dict[str, list[float]] = {name: [] for name in engines}
    texts = set()
    for _ in range(options.rounds):
        for name, start in engines.items():
            # The other engine's threads spin for a while before they sleep.
            time.sleep(0.5)
            began = time.perf_counter()
            tokens = generate(start(), prompt, options.tokens)
            times[name].append(time.perf_counter() - began)
            texts.add(tuple(tokens))
    for text in texts:
        print(repr(tokenizer.decode([*prompt, *text])))
    for name, seconds in times.items():
        print(f"{name}: {statistics.median(seconds) * 1e3:.0f} ms for {options.tokens} tokens")
    print("The tokens are the same." if len(texts) == 1 else "The tokens DIFFER.")
    return len(texts) != 1


if __name__ == "__main__":
    sys.exit(main())
