"""State that stays in a context, and ports that are sequences or optionals."""

import numpy as np
import pytest

import plait

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
CACHE = f"""{HEADER}
g (float[batch, past] cache, float[batch, fresh] x, int64 at, float[2] total)
    => (float[batch, ?] longer, float[batch] picked, float[2] next, float[2] last) {{
  longer = Concat<axis = 1>(cache, x)
  picked = Gather<axis = 1>(longer, at)
  sum = ReduceSum<keepdims = 0>(x)
  next = Add(total, sum)
  last = Identity(total)
}}""".encode()
STATE = {"cache": "longer", "total": "next"}


def feed(model, rows, at):
    return [out.tolist() for out in model.run({"x": np.float32(rows), "at": np.array(at)})]


@pytest.mark.parametrize("is_saved", [False, True])
def test_state_grows_survives_errors_and_resets(is_saved, tmp_path):
    model = plait.compile(CACHE, state=STATE)
    if is_saved:
        model.save(tmp_path / "net.so")
        model = plait.load(tmp_path / "net.so")
    assert [port.name for port in model.inputs + model.outputs] == ["x", "at", "picked", "last"]
    assert feed(model, [[1, 2], [3, 4]], 1) == [[2, 4], [0, 0]]
    with pytest.raises(plait.Error, match="Gather"):
        feed(model, [[9], [9]], 3)
    with pytest.raises(plait.Error, match=r'"cache" must be .* until a reset'):
        feed(model, [[9]], 0)
    for step in range(200):
        assert feed(model, [[step], [-step]], 0) == [[1, 3], [10, 10]]
    assert feed(model, [[0], [0]], -2) == [[199, -199], [10, 10]]
    model.reset()
    assert feed(model, [[7]], 0) == [[7], [0, 0]]


def test_the_cache_tells_models_with_state_apart(tmp_path):
    counts = [len(plait.compile(CACHE, cache=tmp_path, state=s).inputs) for s in ({}, STATE)]
    assert counts == [4, 2]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"kv": "longer"}, 'no input "kv" for its state; it has "cache", "x"'),
        ({"cache": "kv"}, 'no output "kv" for its state'),
        ({"cache": "next"}, r'output "next" is f32\[2\], so it cannot feed input "cache"'),
        ({"cache": "longer", "x": "longer"}, 'output "longer" can feed only one input'),
    ],
)
def test_state_that_does_not_fit(state, message):
    with pytest.raises(plait.Error, match=message):
        plait.compile(CACHE, state=state)


def test_state_from_c(shell, tmp_path):
    (tmp_path / "sum.plait").write_text("""
    func @main(%total: f32[], %x: f32[]) -> (next: f32[], y: f32[]) {
      %next = add(%total, %x)
      return %next, %next
    }""")
    (tmp_path / "main.c").write_text("""
    #include "net.h"
    #include <stdio.h>
    int main(void) {
      float x = 2;
      plait_input inputs[net_input_count] = {{&x, 1, 0, 0}};
      plait_output outputs[net_output_count] = {{0}};
      net_context *net = net_create(1);
      for (int i = 0; i < 4; ++i) {
        if (i == 3)
          net_reset(net);
        if (!net_run(net, inputs, outputs))
          printf("%g ", *(float *)outputs[0].data);
      }
      net_destroy(net);
    }""")
    shell("plait compile sum.plait --state total=next -o net.so && cc main.c ./net.so -o main")
    assert shell("./main") == "2 4 6 2 "


CONTAINERS = f"""{HEADER}
g (seq(float[N, 2]) items, optional(float[M, 2]) extra)
    => (seq(float[?, 2]) all, optional(float[M, 2]) same) {{
  has = OptionalHasElement(extra)
  all = If(has) <
    then_branch = a () => (seq(float[?, 2]) r) {{
      item = OptionalGetElement(extra)
      r = SequenceInsert(items, item)
    }},
    else_branch = b () => (seq(float[?, 2]) r) {{ r = Identity(items) }}>
  same = Identity(extra)
}}""".encode()


def test_a_sequence_is_a_list_and_an_absent_optional_is_none():
    model = plait.compile(CONTAINERS)
    assert [port.name for port in model.inputs] == ["items", "extra"]
    a, b, c = (np.arange(2 * rows, dtype=np.float32).reshape(-1, 2) for rows in (1, 0, 3))
    for items, extra in [([a, b], c), ([c, a], None), ([], a), ([], None)]:
        expected = items if extra is None else [*items, extra]
        np.testing.assert_equal(model.run({"items": items, "extra": extra}), [expected, extra])

    for items, message in [
        (a, "must be a list of arrays"),
        ([a, a[:, :1]], r'item 1 of input "items" is f32\[1, 1\]'),
        ([a.astype(np.int32)], r"is i32\[1, 2\]"),
    ]:
        with pytest.raises(plait.Error, match=message):
            model.run({"items": items, "extra": None})
