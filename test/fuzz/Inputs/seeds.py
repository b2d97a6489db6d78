"""Writes the fuzzers' first inputs. Usage: seeds.py FOLDER [STEP]

FOLDER gets a folder for each target, with every STEP-th of its inputs if it has many.
"""

import io
import sys
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).parents[2]
MOST_BYTES = 4096

SCRIPTS = [
    "io, ii = split(i, 4)\nreorder(k, j)\nparallel(io)\nvectorize(j)\nunroll(r)",
    "uo, ui = split(u, 3, balanced)\ncompute_at(dot, uo)\ncompute_at(pad, uo)",
    "compute_at(dot, u)\ncompute_at(pad, u)\nrolling_buffer(P)",
    "inline(pad)\nreverse_compute_at(out, i)\nprefetch(dot, W, k, 8)",
    "f = fuse(r, k)\nfo, fi = split(f, 4)\npartial = rfactor(fi)",
    "copy = cache_read(dot, W)\nlocal = cache_write(dot)\nprefetch_at(X, a, a * 8)",
    "transform_layout(S, [p, q], [q / 4, p, q % 4])\nsplit(v, 2)",
    "copy = cache_write(out)\nreverse_inline(copy)",
]


def texts():
    for path in sorted(TESTS.rglob("*.plait")):
        for case in path.read_bytes().split(b"// -----"):
            lines = [line for line in case.splitlines() if not line.lstrip().startswith(b"//")]
            yield b"\n".join(lines)


def models():
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        if "expanded" not in path.parent.name:
            yield path.read_bytes()
            yield onnx.printer.to_text(onnx.load(path)).encode()


def schedules():
    for position, script in enumerate(SCRIPTS):
        target = "@k" if position % 2 else '"k|x.*"'
        yield f"version 1\nschedule {target} {{\n{script}\n}}\n".encode()


def arrays():
    for dtype in ["<f4", ">i8", "?", ">f2", "u1"]:
        array = np.arange(12).reshape(2, 3, 2).astype(dtype)
        for save in [np.save, np.savez, np.savez_compressed]:
            for value in [array, array.T, array[0, 0, 0]]:
                file = io.BytesIO()
                save(file, value)
                yield file.getvalue()


def main(folder, step="1"):
    targets = {"text": texts, "onnx": models, "schedule": schedules, "numpy": arrays}
    for name, inputs in targets.items():
        (Path(folder) / name).mkdir(parents=True, exist_ok=True)
        seeds = [seed for seed in inputs() if len(seed) <= MOST_BYTES]
        for position, seed in enumerate(seeds if len(seeds) < 100 else seeds[:: int(step)]):
            (Path(folder) / name / f"seed-{position}").write_bytes(seed)


main(*sys.argv[1:])
