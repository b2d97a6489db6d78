"""Converts recurrent TensorFlow models with tf2onnx, and checks plait against TensorFlow.

Each model is compiled once, saved as a library, and run at several lengths and batch sizes.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import TOLERANCE, Array, relative_error

import plait

# TensorFlow 1's cells live in Keras 2, which TensorFlow must choose before it is imported.
os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import tensorflow as tf
import tf_keras

FEATURES, UNITS = 12, 32
LENGTHS, BATCHES = (1, 7, 500), (1, 3)

# The options that tell tf2onnx where a model is, and TensorFlow's own way to run it.
Source = tuple[list[str], Callable[..., list[Array]]]


def frozen_gru(path: Path) -> Source:
    v1 = tf.compat.v1
    with v1.Graph().as_default():
        v1.set_random_seed(0)
        # TensorFlow 1 builds loops from Switch and Merge nodes.
        v1.disable_control_flow_v2()
        x = v1.placeholder(tf.float32, [None, None, FEATURES], name="x")
        lengths = v1.placeholder(tf.int32, [None], name="lengths")
        cell = v1.nn.rnn_cell.GRUCell(UNITS)
        y, state = v1.nn.dynamic_rnn(cell, x, sequence_length=lengths, dtype=tf.float32)
        outputs = [tf.identity(y, name="y"), tf.identity(state, name="state")]
        v1.enable_control_flow_v2()
        session = v1.Session()
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["y", "state"]
        )
    file = path.with_suffix(".pb")
    file.write_bytes(frozen.SerializeToString())
    options = ["--graphdef", str(file), "--inputs", "x:0,lengths:0", "--outputs", "y:0,state:0"]
    return options, lambda rows, counts: session.run(outputs, {x: rows, lengths: counts})


def saved_lstm(library: Any, path: Path) -> Source:
    library.utils.set_random_seed(0)
    x = library.Input((None, FEATURES), name="x")
    y = library.layers.LSTM(UNITS, return_sequences=True)(x)
    model = library.Model(x, library.layers.Dense(4)(y))
    model.export(str(path))
    return ["--saved-model", str(path)], lambda rows: [np.asarray(model(rows))]


MODELS: dict[str, Callable[[Path], Source]] = {
    "tf1-dynamic-rnn": frozen_gru,
    "keras2-lstm": lambda path: saved_lstm(tf_keras, path),
    "keras3-lstm": lambda path: saved_lstm(keras, path),
}


def check(name: str, folder: Path) -> bool:
    options, reference = MODELS[name](folder / name)
    converted, library = folder / f"{name}.onnx", folder / f"{name}.so"
    command = [sys.executable, "-m", "tf2onnx.convert", *options, "--output", str(converted)]
    subprocess.run(command, check=True)
    plait.compile(converted).save(library)
    model = plait.load(library)
    random = np.random.default_rng(0)
    passes = True
    for length, batch in itertools.product(LENGTHS, BATCHES):
        rows = random.standard_normal((batch, length, FEATURES), np.float32)
        counts = np.array([length, (length + 1) // 2, 1][:batch], np.int32)
        inputs = [rows, counts][: len(model.inputs)]
        feeds = {port.name: array for port, array in zip(model.inputs, inputs, strict=True)}
        error = relative_error(model.run(feeds), reference(*inputs))
        verdict = "matches" if error <= TOLERANCE else "DIFFERS"
        print(f"{name}, length {length}, batch {batch}: {verdict} (error {error:.1e})")
        passes &= error <= TOLERANCE
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = [check(name, folder) for name in options.models]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
