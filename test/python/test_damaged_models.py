"""A damaged model compiles, or is refused with a message, in bounded time and memory.

PLAIT_SEEDS=START:STOP replaces the quick slice.
"""

import os
import random
import resource
import subprocess
from pathlib import Path

import onnx
import pytest
from random_graph import random_graph

SEEDS = range(*map(int, os.environ.get("PLAIT_SEEDS", "0:100").split(":")))
# This seed reflects a huge dimension by pads that come at run time.
HUGE_BORDER = 2873
CASES = sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"))
NUMBERS = [0, 1, -1, 2, 3, -7, 64, 1000, 2**20, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]


def slots(message):
    """Yields each message with each of its fields that is set, at any depth."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from slots(part)


def other_value(field, value, names, chance):
    if isinstance(value, str):
        return chance.choice(names)
    if isinstance(value, bytes):
        return flip(value, chance)
    if isinstance(value, float):
        return chance.choice([0.0, -1.0, 1e-30, 1e30, float("inf"), float("nan")])
    return chance.choice(NUMBERS) if field.cpp_type == field.CPPTYPE_INT64 else chance.randrange(14)


def damage_field(model, chance):
    everything = list(slots(model))
    names = ["", "?", *(name for node in model.graph.node for name in [*node.input, node.op_type])]
    # Wrong numbers get further than wrong names do.
    weights = [4 if field.cpp_type == field.CPPTYPE_INT64 else 1 for _, field in everything]
    ((message, field),) = chance.choices(everything, weights)
    value = getattr(message, field.name)
    if not field.is_repeated:
        if field.message_type:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, other_value(field, value, names, chance))
        return
    position = chance.randrange(len(value))
    action = chance.randrange(2 if field.message_type else 6)
    if action == 0:
        del value[position]
    elif action == 1:
        value.append(value[position])
    else:
        value[position] = other_value(field, value[position], names, chance)


def flip(data, chance):
    data = bytearray(data or b"\0")
    for _ in range(chance.choice([1, 1, 2, 8])):
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    return bytes(data)


def damaged(seed):
    chance = random.Random(seed)
    if seed % 3:
        model = onnx.load(chance.choice(CASES))
    else:
        graph, outputs = random_graph(seed)
        model = graph.model(graph.nodes, outputs)
    if seed % 5 == 0:
        return flip(model.SerializeToString(), chance)
    for _ in range(chance.choice([1, 1, 2, 3])):
        damage_field(model, chance)
    return model.SerializeToString()


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("seed", [*SEEDS, HUGE_BORDER])
def test_damaged_model(seed, tmp_path):
    (tmp_path / "model.onnx").write_bytes(damaged(seed))
    command = ["plait", "compile", "model.onnx", "-o", "net.so"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, preexec_fn=set_caps)
    message = result.stderr.decode(errors="replace")
    written = {path.name for path in tmp_path.iterdir()} - {"model.onnx"}
    if result.returncode == 0:
        assert (message, written) == ("", {"net.so", "net.h"})
    else:
        assert (result.returncode, written) == (1, set()), message
        assert "error: " in message
        assert "internal" not in message
