"""Modules from Python: parsing, building, walking, passes and schedules."""

import copy
import dataclasses
import functools
import inspect
import math
import re
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait import fn, ir

DENSE = """\
kernel @dense(X: f32[m, 8], W: f32[8, 20], gain: f32) -> (Y: f32[m, 20]) {
  alloc P: f32[m, 20]
  block product(spatial i: m, spatial j: 20, reduce k: 8) {
    P[i, j] = sum(X[i, k] * W[k, j])
  }
  block activate(spatial r: m, spatial c: 20) {
    Y[r, c] = max(P[r, c] * gain, 0.0)
  }
}

func @main(%x: f32[m, 8], %w: f32[8, 20]) -> (y: f32[m, 20]) {
  %dense = call @dense(%x, %w) {gain = 2.0} : f32[m, 20]
  return %dense
}
"""
RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((7, 8), np.float32), RANDOM.standard_normal((8, 20), np.float32)


def check_dense(module):
    feeds = {"x": X, "w": W}
    for (y,) in module.interpret(feeds), plait.compile(module).run(feeds):
        assert_allclose(y, np.maximum(X @ W * 2, 0), atol=1e-5)


def run_kernel(module, *arrays, **attributes):
    """Calls the module's only kernel."""
    (kernel,) = module.kernels.values()
    with module.func() as f:
        pairs = zip(kernel.inputs, arrays, strict=True)
        operands = [f.input(buffer.name, buffer.type.dtype, array.shape) for buffer, array in pairs]
        results = f.call(kernel.name, *operands, **attributes)
        for position, result in enumerate(results if isinstance(results, tuple) else [results]):
            f.output(f"y{position}", result)
    assert str(plait.parse(str(module))) == str(module)
    return plait.compile(module).run(
        dict(zip((b.name for b in kernel.inputs), arrays, strict=True))
    )


@contextmanager
def refused(message, lines_below=1):
    """Expects an error that points at a line below the `with`."""
    line = inspect.stack()[2].lineno + lines_below
    place = rf"test_scripting\.py:{line}:\d+: error: .*"
    with pytest.raises(plait.Error, match=place + re.escape(message)):
        yield


def test_parse_print_and_save(tmp_path):
    module = plait.parse(DENSE)
    assert str(module) == DENSE
    check_dense(module)
    assert str(module) == DENSE
    module.save(tmp_path / "dense.plait")
    fixed = plait.read(tmp_path / "dense.plait", dims={"m": 3}, bind={"w": W})
    assert "func @main(%x: f32[3, 8])" in str(fixed)
    with pytest.raises(plait.Error, match=r"mine:4:24: error: 'q' is not"):
        plait.parse(DENSE.replace("X[i, k]", "X[i, q]"), name="mine")


def test_expressions_build_what_the_text_says():
    module, m = plait.Module(), plait.symbol("m")
    with module.kernel("dense") as k:
        x, w = k.input("X", "f32", [m, 8]), k.input("W", "f32", [8, 20])
        gain, y = k.scalar("gain", "f32"), k.output("Y", "f32", ["m", 20])
        p = k.alloc("P", "f32", y.shape)
        with k.block("product", i=m, j=20, reduce={"k": 8}) as (i, j, depth):
            p[i, j] = fn.sum(x[i, depth] * w[depth, j])
        with k.block("activate", r=m, c=20) as (r, c):
            y[r, c] = fn.max(p[r, c] * gain, 0)
    with module.func() as f:
        operands = f.input("x", "f32", [m, 8]), f.input("w", "f32", [8, 20])
        f.output("y", f.call("dense", *operands, gain=2.0))
    assert str(module) == DENSE


@pytest.mark.parametrize(
    ("dtype", "formula"),
    [
        ("f32", lambda x: (1 - x) / 4 + 2 / (abs(x) + 1) - np.float32(3) * -x),
        ("f64", lambda x: x * 0.1 + x // 2 + x % 3 + x**2),
        ("i32", lambda x: x // 2 + 7 % (abs(x) + 1) + (~x & 5 | 8 ^ x)),
        ("i8", lambda x: x * 100),
    ],
)
def test_operators_mean_what_they_do_in_numpy(dtype, formula):
    module = plait.Module()
    with module.kernel("formula") as k:
        x, y = k.input("X", dtype, [9]), k.output("Y", dtype, [9])
        with k.block("b", i=9) as i:
            y[i] = formula(x[i])
    array = np.arange(-4, 5).astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
    tolerance = 1e-14 if dtype == "f64" else 1e-6
    assert_allclose(run_kernel(module, array)[0], formula(array), rtol=tolerance, strict=True)


def test_select_guards_a_load_and_may_fail():
    module = plait.Module()
    with module.kernel("shift") as k:
        x, by = k.input("X", "f32", ["n"]), k.size("by")
        y = k.output("Y", "f32", x.shape)
        k.require(by < 3, "too far")
        with k.block("b", i=x.shape[0]) as i:
            checked = fn.select(x[i - by] != 9, x[i - by], fn.fail("a nine"))
            y[i] = fn.select(i >= by, checked, -1) + fn.f32(i)
    assert_array_equal(run_kernel(module, np.float32([5, 7, 9]), by=1)[0], [-1, 6, 9])
    with pytest.raises(plait.Error, match="a nine"):
        run_kernel(module, np.float32([9, 7, 5]), by=1)
    with pytest.raises(plait.Error, match="too far"):
        run_kernel(module, np.float32([5, 7, 9]), by=3)


def test_tuple_reducers():
    def span(lo, hi, other_lo, other_hi):
        return fn.min(lo, other_lo), fn.max(hi, other_hi)

    extremes, module = fn.reducer(span, identity=(math.inf, -math.inf)), plait.Module()
    with module.kernel("describe") as k:
        x = k.input("X", "f32", [7, 8])
        lo, hi, best = (k.output(name, "f32", [7]) for name in ("Lo", "Hi", "Best"))
        at = k.output("At", "i64", [7])
        with k.block("extremes", i=7, reduce={"j": 8}) as (i, j):
            lo[i], hi[i] = extremes(x[i, j], x[i, j])
        with k.block("peak", i=7, reduce={"j": 8}) as (i, j):
            best[i], at[i] = fn.argmax(x[i, j], j)
    assert "reducer @span(lo: f32, hi: f32; other_lo: f32, other_hi: f32)" in str(module)
    assert_array_equal(run_kernel(module, X), [X.min(1), X.max(1), X.max(1), X.argmax(1)])


def test_sequential_statements():
    module = plait.Module()
    with module.kernel("collatz") as k:
        x, steps = k.input("X", "i32", [3]), k.output("Steps", "i32", [3])
        value = k.alloc("Value", "i32", [])
        with k.loop("i", 3) as i:
            value[()], steps[i] = x[i], 0
            with k.while_(value[()] > 1):
                steps[i] += 1
                with k.if_(value[()] % 2 == 0):
                    value[()] //= 2
                with k.else_():
                    value[()] = 3 * value[()] + 1
    assert_array_equal(run_kernel(module, np.int32([1, 6, 27]))[0], [0, 8, 111])


def test_graphs():
    module = plait.Module()
    with module.func() as f:
        x = f.input("x", "f32", ["n", 8])
        scores = f.softmax(f.relu(1 - x @ W) / 2, axis=1)
        assert (scores.dtype, str(scores.shape)) == ("f32", "(n, 20)")
        f.output("y", f.reshape(f.select(scores > 0.05, scores, 0), shape=[x.shape[0] * 20]))
    weights = np.exp(np.maximum(1 - X @ W, 0) / 2)
    weights /= weights.sum(1, keepdims=True)
    (y,) = plait.compile(module).run({"x": X})
    assert_allclose(y, np.where(weights > 0.05, weights, 0).ravel(), atol=1e-6)


def test_walking():
    module = plait.read(DENSE.encode(), bind={"w": W})
    kernel = module.kernels["dense"]
    loops = [(stmt.var, str(stmt.extent)) for stmt in kernel.walk() if isinstance(stmt, ir.For)]
    assert loops == [("i", "m"), ("j", "20"), ("k", "8"), ("r", "m"), ("c", "20")]
    product = next(stmt for stmt in kernel.walk() if isinstance(stmt, ir.Block))
    assert [axis.kind for axis in product.axes] == ["spatial", "spatial", "reduce"]
    assert (product.reducer.name, product.values[0].op) == ("sum", "mul")
    assert [operand.access.buffer for operand in product.values[0].operands] == ["X", "W"]
    assert str(product.location) == "<bytes>:3:3"

    body = module.funcs["main"].body
    (call,) = body.walk()
    assert (call.op, call.callee, call.attributes) == ("call", "dense", {"gain": 2.0})
    assert call.operands[0] is body.parameters[0]
    assert call.results[0] is body.results[0]
    del module
    assert_array_equal(call.operands[1].constant, W)
    assert not call.operands[1].constant.flags.writeable


def test_records_go_back_into_a_module():
    module = plait.parse(DENSE)
    module.lower("scheduled")
    text = str(module)
    for item in [*module.kernels.values(), *module.funcs.values()]:
        module.add(item)
    assert str(module) == text

    module = plait.parse(DENSE.replace("2.0}", "5.0}"))
    main = module.funcs["main"]
    main.body.nodes[0].attributes["gain"] = 2.0
    module.add(main)
    assert str(module) == DENSE
    with pytest.raises(plait.Error, match="has no attribute 'extra'"):
        main.body.nodes[0].attributes["extra"] = 1
        module.add(main)
    with refused("expected a plait.ir.Buffer, found 3"):
        module.add(dataclasses.replace(module.kernels["dense"], inputs=[3]))
    assert str(module) == DENSE


def test_passes():
    module = plait.Module()
    with module.func() as f:
        f.output("y", f.relu(f.input("x", "f32", ["m", 8]) @ W) * 2)
    apart = copy.copy(module)
    apart.run_passes("simplify", "fuse=epilogue=0")
    assert list(apart.kernels) == ["matmul", "relu_mul"]
    assert not module.kernels
    module.lower("scheduled", threads=1)
    assert [kernel.stage for kernel in module.kernels.values()] == ["scheduled"]
    assert_allclose(plait.compile(module).run({"x": X})[0], np.maximum(X @ W * 2, 0), atol=1e-5)
    assert "fuse" in plait.passes
    with refused("there is no pass 'polish'; the passes are inline-funcs"):
        module.run_passes("polish")
    with refused("there is no stage 'asm'"):
        module.lower("asm")


def test_schedules_replay_as_scripts():
    module = plait.parse(DENSE)
    schedule = module.schedule("dense")
    io, ii = schedule.split("i", 3)
    assert schedule.split("product.j", 16, names=["tile", "lane"]) == ("tile", "lane")
    assert schedule.reorder(io, "tile", "k", ii, "lane") is None
    k, j = plait.symbol("k"), plait.symbol("j")
    assert schedule.transform_layout("W", ["k", "j"], [j // 16, k, j % 16]) == "pack_W"
    schedule.reverse_compute_at("activate", "tile")
    schedule.vectorize("lane")
    schedule.parallel(io)
    assert "vectorized for lane in 16" in str(module)
    check_dense(module)

    replayed = plait.parse(DENSE + str(schedule))
    replayed.run_passes("apply-schedules")
    assert str(replayed) == str(module)
    assert set(plait.primitives) <= set(dir(schedule))
    assert schedule.split.__doc__.startswith("outer, inner = split(loop, factor")


def test_a_refused_step_changes_nothing():
    module = plait.parse(DENSE)
    schedule = module.schedule("dense")
    with refused("cannot apply parallel(k)"):
        schedule.parallel("k")
    with refused("it has too few arguments; write outer, inner = split("):
        schedule.split("i")
    with refused("expected an expression or a number, found None"):
        schedule.split("i", None)
    with refused("there is no kernel @sparse; the kernels are @dense"):
        module.schedule("sparse")
    with pytest.raises(AttributeError, match="there is no primitive 'tile'; the primitives are"):
        schedule.tile("i")
    assert (str(module), str(schedule)) == (DENSE, "schedule @dense {\n}\n")


def test_the_verifier_points_at_the_block():
    module = plait.Module()
    with refused("reduce axis 'j'", lines_below=2), module.kernel("wrong") as k:
        x, y = k.input("X", "f32", [4, 4]), k.output("Y", "f32", [4, 4])
        with k.block("b", i=4, reduce={"j": 4}) as (i, j):
            y[i, j] = fn.sum(x[i, j])
    assert not module.kernels
    with refused("is finished"):
        y[0, 0] = 1


def test_errors_in_expressions():
    with plait.Module().kernel("k") as k:
        x, small = k.input("X", "f32", [4]), k.input("S", "u8", [4])
        with refused("f32 and u8"):
            x[0] + small[0]
        with refused("256 is not a value of type u8"):
            small[0] + 256
        with refused("0.5 is not a value of type u8"):
            small[0] * 0.5
        with refused("'/' is for floats"):
            small[0] / 2
        with refused("expected an integer, found a value of type f32"):
            x[x[0]]
        with refused("'X' has rank 1, but 2 indices"):
            x[0, 1]
        with refused("only the running kernel knows the value of X[0] < 1.0"):
            bool(x[0] < 1)
        with refused("more than 4096 operations"):
            sum([x[0]] * 100_000)
        with refused("more than 4096 operations"):
            functools.reduce(lambda e, _: fn.max(e * 3, -e) % 7, range(99), plait.symbol("n"))
        with refused("a dimension may not be negative, found -1"):
            k.input("Z", "f32", [-1])
        with refused("a reduction must stand in a block"):
            x[0] = fn.sum(1)
        with refused("else_ must come directly after an if_", lines_below=0), k.else_():
            pass
        with refused("reducer 'lambda'"):
            fn.reducer(lambda a, b: a - b, identity=0)
        with refused("found 'float'"):
            k.input("Z", "float", [4])


def test_errors_in_graphs():
    module = plait.Module()
    with module.func() as f:
        x = f.input("x", "f32", [2, 3])
        with refused("the inner sizes of f32[2, 3] and f32[2, 3]"):
            x @ x
        with refused("there is no kernel or function @absent"):
            f.call("absent", x)
        with refused("the input 'x' is defined twice"):
            f.input("x", "f32", [])
        with pytest.raises(AttributeError, match="there is no operator 'rectify'"):
            f.rectify(x)
        f.output("y", x)
    with refused("may not be empty", lines_below=0), module.func(""):
        pass
    with module.func("other") as f, refused("this tensor belongs to the function 'main'"):
        f.relu(x)
    with pytest.raises(plait.Error, match=re.escape("input 'x' is missing; expected f32[2, 3]")):
        module.interpret({})
