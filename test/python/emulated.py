"""Runs the library of a model from C, on a CPU that QEMU emulates."""

import io
import math
import struct
import subprocess
from pathlib import Path

import numpy as np
from onnx import helper

import plait

CROSS = Path("/usr/aarch64-linux-gnu")
# The C library's own start files spare the tests a cross build of GCC's.
CROSS_FLAGS = ["-nostdlib", "-isystem", CROSS / "include", CROSS / "lib/crt1.o"]
CROSS_FLAGS += [CROSS / "lib/libc.so.6", f"-L{CROSS}/lib"]


def encode(array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return struct.pack(f"2i{array.ndim}q", dtype, array.ndim, *array.shape) + array.tobytes()


def decode(stream):
    code, rank = struct.unpack("2i", stream.read(8))
    shape = struct.unpack(f"{rank}q", stream.read(8 * rank))
    dtype = helper.tensor_dtype_to_np_dtype(code)
    return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


class Emulated:
    """Acts as a `plait.Model`. `machine` is QEMU's name of the CPU, and may be changed."""

    def __init__(self, model, folder, architecture, machine, **options):
        triple = f"{architecture}-linux-gnu"
        compiled = plait.compile(model, triple=triple, **options)
        compiled.save(folder / "net.so")
        self.inputs, self.outputs = compiled.inputs, compiled.outputs
        self.folder, self.machine = folder, machine
        self.emulator = [f"qemu-{architecture}"]
        source = Path(__file__).with_name("run_library.c")
        build = ["clang-22", f"--target={triple}", "-fuse-ld=lld", source, "./net.so", "-o", "run"]
        if architecture == "aarch64":
            build += CROSS_FLAGS
            self.emulator += ["-L", CROSS]
        subprocess.run(build, cwd=folder, check=True)

    def run(self, feeds):
        """Sets `picked` to the CPU whose code the library chooses."""
        counts = str(len(self.inputs)), str(len(self.outputs))
        result = subprocess.run(
            [*self.emulator, "-cpu", self.machine, "./run", *counts],
            cwd=self.folder,
            input=b"".join(encode(feeds[port.name]) for port in self.inputs),
            capture_output=True,
        )
        stream = io.BytesIO(result.stdout)
        self.picked = stream.readline().decode().strip()
        if result.returncode != 0:
            raise RuntimeError(f"status {result.returncode}: {result.stderr.decode()}")
        return [decode(stream) for _ in self.outputs]
