"""Branches, loops, sequences and sizes that depend on data, against NumPy."""

import subprocess

import numpy as np
import pytest

import plait

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
RANDOM = np.random.default_rng(0)


def compile_text(text, **options):
    return plait.compile((HEADER + text).encode(), **options)


def graph_of(text, tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text(HEADER + text)
    return subprocess.check_output(["plait", "compile", path, "--emit", "graph"], text=True)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def check(model, feeds, *expected):
    for got, want in zip(model.run(feeds), expected, strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_nested_branches_give_different_sizes():
    model = compile_text("""
    g (bool p, bool q, float[N] x) => (float[?] y) {
      e = Tanh(x)
      y = If(p) <
        then_branch = a () => (float[?] r) { r = Concat<axis = 0>(x, e) },
        else_branch = b () => (float[?] r) {
          r = If(q) <then_branch = c () => (float[?] s) { s = Identity(e) },
                     else_branch = d () => (float[?] s) { s = Mul(x, e) }>
        }>
    }""")
    for size in [3, 0, 70]:
        x = floats(size)
        e = np.tanh(x)
        for p, q, y in [
            (True, True, np.concatenate([x, e])),
            (False, True, e),
            (False, False, x * e),
        ]:
            check(model, {"p": np.array(p), "q": np.array(q), "x": x}, y)


def test_a_branch_that_is_not_taken_checks_nothing():
    model = compile_text("""
    g (bool p, float[N] x) => (float[?] y) <int64[1] four = {4}> {
      y = If(p) <then_branch = a () => (float[?] r) { r = Reshape(x, four) },
                 else_branch = b () => (float[?] r) { r = Neg(x) }>
    }""")
    x = floats(5)
    with pytest.raises(plait.Error, match=r"Reshape.*differ in their number of elements.*N = 5"):
        model.run({"p": np.array(True), "x": x})
    check(model, {"p": np.array(False), "x": x}, -x)


def test_a_loop_stops_on_its_condition_or_its_count():
    model = compile_text("""
    g (int64 most, float[3] x)
        => (float[3] last, float[?, 3] trace) <float one = {1}, float half = {0.5}> {
      top = ReduceMax<keepdims = 0>(x)
      go = Greater(top, one)
      last, trace = Loop(most, go, x) <body = b (int64 i, bool c, float[3] v)
          => (bool again, float[3] next, float[3] row) {
        next = Mul(v, half)
        row = Identity(next)
        m = ReduceMax<keepdims = 0>(next)
        again = Greater(m, one)
      }>
    }""")
    for most, top, steps in [(2**63 - 1, 2.0**100, 100), (3, 100, 3), (5, 1, 0), (-1, 100, 0)]:
        x = np.float32([top, 1, -3])
        scales = 0.5 ** np.arange(1, steps + 1)
        check(model, {"most": np.array(most), "x": x}, x * 0.5**steps, np.outer(scales, x))


def test_carried_values_swap_and_grow():
    model = compile_text("""
    g (int64 n, float[N] x) => (float[?] p, float[?] q) {
      p, q = Loop(n, "", x, x) <body = b (int64 i, bool c, float[?] u, float[?] v)
          => (bool d, float[?] w, float[?] sum) {
        d = Identity(c)
        w = Identity(v)
        minus = Neg(u)
        sum = Concat<axis = 0>(v, minus)
      }>
    }""")
    for steps in [0, 1, 12, 2]:
        u = v = x = floats(3)
        for _ in range(steps):
            u, v = v, np.concatenate([v, -u])
        check(model, {"n": np.array(steps), "x": x}, u, v)


def test_a_condition_on_a_growing_size_is_not_taken_for_a_constant():
    model = compile_text("""
    g (float[1] x) => (float[?] y) <bool go = {1}, int64 limit = {9}> {
      y = Loop("", go, x) <body = b (int64 i, bool c, float[?] u) => (bool d, float[?] v) {
        v = Concat<axis = 0>(u, u)
        size = Size(v)
        d = Less(size, limit)
      }>
    }""")
    check(model, {"x": np.float32([2])}, np.full(16, 2))


def test_an_inner_loop_runs_up_to_the_outer_step():
    model = compile_text("""
    g (float[T, 2] x) => (float[T, 2] y) <int64 zero = {0}, float[2] none = {0, 0}> {
      shape = Shape(x)
      n = Gather(shape, zero)
      y = Loop(n, "") <body = outer (int64 i, bool c) => (bool d, float[2] total) {
        d = Identity(c)
        total = Loop(i, "", none) <body = inner (int64 j, bool e, float[2] sum)
            => (bool f, float[2] next) {
          f = Identity(e)
          row = Gather(x, j)
          next = Add(sum, row)
        }>
      }>
    }""")
    for length in [0, 1, 9]:
        x = floats(length, 2)
        check(model, {"x": x}, np.cumsum(x, 0) - x)


def test_steps_must_emit_one_shape():
    model = compile_text("""
    g (int64[N] sizes) => (float[N, ?] y) <int64 zero = {0}, int64[1] first = {0}> {
      shape = Shape(sizes)
      n = Gather(shape, zero)
      y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[?] row) {
        d = Identity(c)
        size = Gather(sizes, i)
        listed = Unsqueeze(size, first)
        row = ConstantOfShape<value = float[1] {7}>(listed)
      }>
    }""")
    with pytest.raises(plait.Error, match="the steps of the loop emit different shapes"):
        model.run({"sizes": np.array([2, 2, 300])})
    with pytest.raises(plait.Error, match=r"ConstantOfShape.*a size is negative"):
        model.run({"sizes": np.array([-2])})
    check(model, {"sizes": np.array([50] * 40)}, np.full((40, 50), 7))
    check(model, {"sizes": np.int64([])}, np.zeros((0, 0)))


COUNTED_CELL = """
g (float[T, 2, 3] x, float[7, 4] w)
    => (float[T, 2, 4] y)
    <int32 one = {1}, int32 t0 = {0}, int64 zero = {0}, int64[2] dims = {2, 4}> {
  shape = Shape(x)
  n = Gather(shape, zero)
  n32 = Cast<to = 6>(n)
  go = Less(t0, n32)
  h0 = ConstantOfShape(dims)
  none = SequenceEmpty()
  t, h, all = Loop("", go, t0, h0, none)
      <body = b (int64 i, bool c, int32 s, float[2, 4] u, seq(float[2, 4]) list)
      => (bool d, int32 next, float[2, 4] v, seq(float[2, 4]) longer) {
    row = Gather(x, s)
    both = Concat<axis = 1>(row, u)
    scaled = Add(w, w)
    sum = MatMul(both, scaled)
    v = Tanh(sum)
    longer = SequenceInsert(list, v)
    next = Add(s, one)
    d = Less(next, n32)
  }>
  y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
}"""


def test_a_counter_and_an_appended_sequence_leave_a_plain_loop(tmp_path):
    before, _, body = graph_of(COUNTED_CELL, tmp_path).partition(" = loop step in T carry (")
    assert body.count(" = ", 0, body.index("{")) == 1
    assert (before.count("matmul"), body.count("matmul")) == (1, 1)
    assert "gather" not in body


@pytest.mark.parametrize("shuffle", [None, 1, 2])
def test_a_hand_written_cell(shuffle):
    model = compile_text(COUNTED_CELL, shuffle=shuffle)
    for length in [1, 0, 6]:
        x, w = floats(length, 2, 3), floats(7, 4) / 4
        h, y = np.zeros((2, 4)), np.zeros((length, 2, 4))
        for t in range(length):
            h = y[t] = np.tanh(np.concatenate([x[t], h], 1) @ (2 * w))
        check(model, {"x": x, "w": w}, y)


def test_a_loop_that_is_known_to_have_no_steps():
    model = compile_text(COUNTED_CELL, dims={"T": 0})
    check(model, {"x": floats(0, 2, 3), "w": floats(7, 4)}, np.zeros((0, 2, 4)))


def test_a_loop_whose_rank_changes_is_unrolled():
    text = """
    g (float[2] x) => (float[?, ?, ?] y) <int64 n = {2}, int64[1] first = {0}> {
      y = Loop(COUNT, "", x) <body = b (int64 i, bool c, float u) => (bool d, float v) {
        d = Identity(c)
        v = Unsqueeze(u, first)
      }>
    }"""
    x = floats(2)
    check(compile_text(text.replace("COUNT", "n")), {"x": x}, x[None, None])
    with pytest.raises(plait.Error, match="its rank may change only in a loop of a small constant"):
        compile_text(text.replace("COUNT", "m").replace("float[2] x", "float[2] x, int64 m"))


def test_scan_takes_axes_and_directions():
    model = compile_text("""
    g (float[2] start, float[2, T] a, float[U, 2] b) => (float[2] last, float[2, T] all) {
      last, all = Scan(start, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
          scan_input_directions = [1, 0],
          scan_output_axes = [1], scan_output_directions = [1],
          body = f (float[2] s, float[2] p, float[2] q) => (float[2] next, float[2] out) {
        both = Mul(p, q)
        next = Add(s, both)
        out = Identity(next)
      }>
    }""")
    start, a, b = floats(2), floats(2, 5), floats(5, 2)
    sums = start + np.cumsum(a.T[::-1] * b, 0)
    check(model, {"start": start, "a": a, "b": b}, sums[-1], sums[::-1].T)
    with pytest.raises(plait.Error, match=r"Scan.*T = 5, U = 4"):
        model.run({"start": start, "a": a, "b": b[:4]})


def test_a_sequence_that_is_read_holds_items_of_different_sizes():
    model = compile_text("""
    g (int64 n, float[2, 1] x)
        => (float[2, ?] y, int64 count) <int64 last = {-1}, int64 zero = {0}> {
      start = SequenceConstruct(x)
      all = Loop(n, "", start) <body = b (int64 i, bool c, seq(float) list)
          => (bool d, seq(float) longer) {
        d = Identity(c)
        first = SequenceAt(list, zero)
        minus = Neg(first)
        wider = Concat<axis = 1>(minus, x)
        longer = SequenceInsert(list, wider, zero)
      }>
      rest = SequenceErase(all)
      back = SequenceInsert(rest, x, zero)
      y = ConcatFromSequence<axis = 1>(back)
      count = SequenceLength(all)
    }""")
    for steps in [0, 1, 4]:
        x = floats(2, 1)
        items = [x]
        for _ in range(steps):
            items.insert(0, np.concatenate([-items[0], x], 1))
        check(model, {"n": np.array(steps), "x": x}, np.concatenate([x, *items[:-1]], 1), steps + 1)


def test_a_split_of_a_symbolic_axis_is_read_at_any_position():
    model = compile_text("""
    g (float[2, T] x, int64 at) => (float[2, ?] y, float[?, T] stacked) <int64 three = {3}> {
      pieces = SplitToSequence<axis = 1>(x, three)
      y = SequenceAt(pieces, at)
      rows = SplitToSequence<keepdims = 0>(x)
      negated = SequenceMap(rows) <body = b (float[T] u) => (float[T] v) { v = Neg(u) }>
      stacked = ConcatFromSequence<axis = 0, new_axis = 1>(negated)
    }""")
    x = floats(2, 7)
    for at, piece in [(0, x[:, :3]), (-1, x[:, 6:]), (1, x[:, 3:6])]:
        check(model, {"x": x, "at": np.array(at)}, piece, -x)
    for at in [3, -4]:
        with pytest.raises(plait.Error, match="SequenceAt"):
            model.run({"x": x, "at": np.array(at)})


def test_items_of_different_sizes_do_not_stack():
    model = compile_text("""
    g (float[T] x) => (float[?, ?] y) <int64 three = {3}> {
      pieces = SplitToSequence(x, three)
      y = ConcatFromSequence<axis = 0, new_axis = 1>(pieces)
    }""")
    x = floats(7)
    check(model, {"x": x[:6]}, x[:6].reshape(2, 3))
    check(model, {"x": x[:2]}, x[None, :2])
    with pytest.raises(plait.Error, match="ConcatFromSequence"):
        model.run({"x": x})


def test_an_optional_leaves_a_branch():
    model = compile_text("""
    g (bool p, bool forces, float[N] x) => (float[?] y) {
      maybe = If(p) <then_branch = a () => (optional(float) r) { r = Optional(x) },
                     else_branch = b () => (optional(float) r) { r = Optional() }>
      has = OptionalHasElement(maybe)
      reads = Or(has, forces)
      y = If(reads) <then_branch = c () => (float[?] s) { s = OptionalGetElement(maybe) },
                     else_branch = d () => (float[?] s) { s = Neg(x) }>
    }""")
    x, yes, no = floats(3), np.array(True), np.array(False)
    check(model, {"p": yes, "forces": no, "x": x}, x)
    check(model, {"p": no, "forces": no, "x": x}, -x)
    with pytest.raises(plait.Error, match="OptionalGetElement"):
        model.run({"p": no, "forces": yes, "x": x})


def test_reshape_takes_its_target_from_data():
    model = compile_text(
        "g (float[N, 6] x, int64[3] to) => (float[?, ?, ?] y) { y = Reshape(x, to) }"
    )
    x = floats(4, 6)
    for to in [(2, -1, 3), (0, 2, -1), (1, 24, 1)]:
        check(model, {"x": x, "to": np.array(to)}, x.reshape([size or 4 for size in to]))
    for to in [(5, 5, 1), (-2, -3, 4), (2**62, 2**62, 24), (5, -1, 1)]:
        with pytest.raises(plait.Error, match="Reshape"):
            model.run({"x": x, "to": np.array(to)})


def test_slice_and_pad_take_their_bounds_from_data():
    model = compile_text("""
    g (float[N] x, int64[1] a, int64[1] b, int64[2] pads)
        => (float[?] y, float[?] z, float[?] p) <int64[1] axis = {0}, int64[1] back = {-2}> {
      y = Slice(x, a, b)
      z = Slice(x, b, a, axis, back)
      p = Pad(x, pads)
    }""")
    x = floats(9)
    for a, b, pads in [
        (2, 7, (1, 2)),
        (-4, 2**63 - 1, (-2, 3)),
        (-(2**63), -1, (0, -9)),
        (5, 3, (0, 0)),
    ]:
        padded = np.pad(x, 9)[9 - pads[0] : 18 + pads[1]]
        feeds = {"x": x, "a": np.array([a]), "b": np.array([b]), "pads": np.array(pads)}
        check(model, feeds, x[a:b], x[b:a:-2], padded)


def test_a_size_that_cannot_be_allocated_is_an_error():
    model = compile_text("""
    g (int64[2] shape) => (float y) {
      all = ConstantOfShape<value = float[1] {1}>(shape)
      axis = Constant<value = int64 {0}>()
      sums = CumSum(all, axis)
      y = ReduceMax<keepdims = 0>(sums)
    }""")
    for shape, message in [((2**40, 2**40), "too large"), ((2**28, 2**28), "cannot allocate")]:
        with pytest.raises(plait.Error, match=message):
            model.run({"shape": np.array(shape)})
    check(model, {"shape": np.array([5, 3])}, 5)


def test_selections_of_any_size():
    model = compile_text("""
    g (int32[N, 2] x, int64[1] k)
        => (int64[2, ?] at, int32[?, 2] rows, int64[?] first, int64[N] inverse,
            int64[?] counts, int32[?, 2] top) {
      at = NonZero(x)
      rows, first, inverse, counts = Unique<axis = 0>(x)
      top, places = TopK<axis = 0>(x, k)
    }""")
    for size in [0, 1, 40]:
        x = RANDOM.integers(-1, 3, (size, 2), dtype=np.int32)
        unique = np.unique(x, True, True, True, axis=0)
        top = np.sort(x, 0)[::-1][: size // 2]
        check(model, {"x": x, "k": np.array([size // 2])}, np.nonzero(x), *unique, top)
    with pytest.raises(plait.Error, match="cannot take"):
        model.run({"x": x, "k": np.array([41])})


def test_loops_on_two_threads_report_a_failure_and_work_again():
    model = plait.compile(
        b"""
func @main(%x: f32[64], %table: f32[3, 64], %picks: i64[n]) -> (a: f32[64], b: f32[64]) {
  %a = loop i in n carry (%u = %x) {
    %next = tanh(%u)
    yield %next
  }
  %b = loop %j in n carry (%v = %x) {
    %pick = gather(%picks, %j) {axis = 0}
    %row = gather(%table, %pick) {axis = 0}
    %sum = add(%v, %row)
    yield %sum
  }
  return %a, %b
}""",
        threads=2,
    )
    feeds = {"x": np.zeros(64, np.float32), "table": np.ones((3, 64), np.float32)}
    picks = np.arange(5000) % 3
    with pytest.raises(plait.Error, match="index"):
        model.run(feeds | {"picks": np.append(picks, 3)})
    a, b = model.run(feeds | {"picks": picks})
    assert (a.tolist(), b.tolist()) == ([0] * 64, [5000] * 64)
