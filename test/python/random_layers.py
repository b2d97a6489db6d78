"""Layers of one operator or a few. Each takes a graph and a value, and returns a new value."""

import math

import numpy as np
from graph_builder import MAX_ELEMENTS, require
from onnx import TensorProto, helper

CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 31, 32, 32, 40, 48, 64, 64, 65, 72, 96, 128, 144, 200]
CHANNELS += [256, 512]
PIXELS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14, 16, 19, 24, 28, 30, 33, 40, 56, 67, 112]
LENGTHS = [*CHANNELS, 7, 49, 100, 197, 300, 513, 768, 1000]
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]


def chance(g, probability):
    return g.random.random() < probability


def fixed(dim):
    require(isinstance(dim, int) and dim > 0)
    return dim


def smallest(dim):
    return int(np.min(dim))


def divisor(g, dim):
    return g.random.choice([n for n in range(1, fixed(dim) + 1) if dim % n == 0])


def any_axis(g, x):
    require(x.rank > 0)
    return g.random.choice([-1, g.random.randrange(-x.rank, x.rank)])


def some_axes(g, x):
    require(x.rank > 0)
    return g.random.sample(range(x.rank), g.random.choice([1, g.random.randint(1, x.rank)]))


def scalar(g, x, number):
    return g.constant(np.array(number).astype(x.dtype))


def variables(g):
    """The values that the layers have computed."""
    values = [g.values[name] for node in g.nodes for name in node.output]
    return [x for x in values if x.dtype != np.int64 or x.rank > 1]


def shape_of(g, x, dims):
    """A shape operand, in which a range stands for the product of those dimensions of `x`."""
    sizes = [[x.dims[a] for a in d] if isinstance(d, range) else [d] for d in dims]
    known = [math.prod(s) if all(isinstance(d, int) for d in s) else -1 for s in sizes]
    if known.count(-1) == 0 or (known.count(-1) == 1 and 0 not in known and chance(g, 0.5)):
        return known
    shape, parts = g.add("Shape", x), []
    for size, axes in zip(known, dims, strict=True):
        part = [size] if size >= 0 else g.add("Gather", shape, [axes[0]])
        for axis in axes[1:] if size < 0 else []:
            part = g.add("Mul", part, g.add("Gather", shape, [axis]))
        parts.append(part)
    return g.add("Concat", *parts, axis=0)


def kept(start, stop):
    return [range(axis, axis + 1) for axis in range(start, stop)]


def reshaped(g, x, dims):
    shape = shape_of(g, x, dims)
    return g.add("Reshape", x, shape, allowzero=int(not isinstance(shape, list) or 0 in shape))


def window(g, x, is_plain):
    require(3 <= x.rank <= 5)
    rank = x.rank - 2

    def each(options):
        same = [g.random.choice(options)] * rank
        return same if is_plain or chance(g, 0.5) else g.random.choices(options, k=rank)

    kernel = each([1, 1, 3, 3, 3, 2, 5] + [4, 7] * (rank < 3 and not is_plain) + [11] * (rank < 2))
    dilations = each([1] if is_plain else [1, 1, 1, 2, 3])
    attributes = {
        "kernel_shape": kernel,
        "strides": each([1, 1, 1, 2] if is_plain else [1, 1, 1, 2, 2, 3, 4]),
        "dilations": dilations,
    }
    if not is_plain and chance(g, 0.5):
        return attributes | {"pads": [g.random.randrange(k + 1) for k in kernel * 2]}
    return attributes | {"pads": [k // 2 * d for k, d in zip(kernel, dilations, strict=True)] * 2}


def grouping(g, x):
    """Returns the number of groups, and the input and output channels of each."""
    require(x.rank >= 3)
    channels = fixed(x.dims[1])
    groups = g.random.choice([1, 1, 1, 1, channels, channels, divisor(g, channels)])
    inputs = channels // groups
    outputs = CHANNELS if groups == 1 else [1, 1, 1, 2, 3] if inputs == 1 else [1, 4, 6, 16, 20]
    return groups, inputs, g.random.choice([inputs, *g.random.choices(outputs, k=2)])


def convolve(g, x, groups, outputs, attributes, op="Conv"):
    inputs, kernel = fixed(x.dims[1]) // groups, attributes["kernel_shape"]
    require(max(array.size for array in x.arrays) * outputs * math.prod(kernel) < 3e8)
    dims = [groups * outputs, inputs] if op == "Conv" else [groups * inputs, outputs]
    w = g.weights([*dims, *kernel], x.dtype, (inputs * math.prod(kernel)) ** -0.5)
    bias = [g.weights([groups * outputs], x.dtype, 0.3)] if chance(g, 0.7) else []
    return g.add(op, x, w, *bias, group=groups, **attributes)


def conv(g, x):
    groups, _, outputs = grouping(g, x)
    attributes = window(g, x, chance(g, 0.6))
    if chance(g, 0.1):
        del attributes["pads"]
        attributes["auto_pad"] = g.random.choice(["SAME_UPPER", "SAME_LOWER"])
    return maybe_activate(g, convolve(g, x, groups, outputs, attributes))


def same_conv(g, x, groups, outputs, size, stride=1):
    rank = x.rank - 2
    attributes = {"kernel_shape": [size] * rank, "pads": [size // 2] * 2 * rank}
    attributes |= {"strides": [stride] * rank, "dilations": [1] * rank}
    return maybe_activate(g, convolve(g, x, groups, outputs, attributes))


def conv_transpose(g, x):
    groups, _, outputs = grouping(g, x)
    attributes = window(g, x, False)
    attributes["output_padding"] = [g.random.randrange(s) for s in attributes["strides"]]
    require(x.arrays[0].size * math.prod(attributes["strides"]) < 2 * MAX_ELEMENTS)
    return maybe_activate(g, convolve(g, x, groups, outputs, attributes, "ConvTranspose"))


def pool(g, x):
    attributes = window(g, x, chance(g, 0.5)) | {"ceil_mode": int(chance(g, 0.3))}
    pads = zip(attributes["pads"], attributes["kernel_shape"] * 2, strict=True)
    require(all(pad < size for pad, size in pads))
    if chance(g, 0.2):
        return g.add("GlobalAveragePool", x)
    if chance(g, 0.5):
        return g.add("MaxPool", x, **attributes)
    return g.add("AveragePool", x, count_include_pad=int(chance(g, 0.5)), **attributes)


def resize(g, x):
    # The reference multiplies even the neighbours that do not count by their weight.
    require(3 <= x.rank <= 5 and all(array.size for array in x.arrays) and not g.has_non_finite)
    mode = g.random.choice(["nearest", "linear"] * 2 + ["cubic"])
    scales = [g.random.choice([2, 2, 2, 0.5, 4, 1])] * (x.rank - 2)
    # Coordinates are computed in single precision.
    if mode != "nearest" and x.dtype != np.float64 and chance(g, 0.3):
        scales[-1] = 1.5
    require(max(array.size for array in x.arrays) * math.prod(scales) < MAX_ELEMENTS)
    # The reference derives coordinates from sizes that it has not rounded.
    sizes = [np.multiply(dim, scale) for dim, scale in zip(x.dims[2:], scales, strict=True)]
    require(x.dtype.kind == "f" and all(np.all(size % 1 == 0) for size in sizes))
    coordinates = ["asymmetric", "half_pixel"] + ["align_corners"] * (1.5 in scales)
    attributes = {"mode": mode, "coordinate_transformation_mode": g.random.choice(coordinates)}
    if mode == "nearest" and chance(g, 0.6):
        attributes["nearest_mode"] = "floor"
    return g.add("Resize", x, None, g.constant([1, 1, *scales], np.float32), **attributes)


def linear(g, x, outputs=None):
    require(x.rank > 0)
    depth, outputs = x.dims[-1], outputs or g.random.choice(LENGTHS)
    require(max(array.size for array in x.arrays) * outputs < 3e8)
    scale = max(smallest(depth), 1) ** -0.5
    if x.rank == 2 and chance(g, 0.5):
        flip = int(chance(g, 0.5))
        w = g.weights([outputs, depth] if flip else [depth, outputs], x.dtype, scale)
        bias = g.weights(broadcastable(g, [x.dims[0], outputs]), x.dtype)
        alpha = g.random.choice([1.0, 1.0, 0.5]) if x.dtype.kind == "f" else 1.0
        return g.add("Gemm", x, w, bias, transB=flip, alpha=alpha)
    y = g.add("MatMul", x, g.weights([depth, outputs], x.dtype, scale))
    return g.add("Add", y, g.weights([outputs], x.dtype)) if chance(g, 0.6) else y


def matmul(g, x):
    """A product with a vector, a broadcast batch or an earlier value, on either side."""
    require(x.rank > 1)
    *batch, rows, columns = x.dims
    batch, size = broadcastable(g, batch), g.random.choice(CHANNELS)
    if chance(g, 0.3):
        others = [y for y in variables(g) if y.rank > 1 and y.dims[-1] == columns]
        y = g.random.choice([x, *others])
        require(max(np.max(rows) * array.size for array in y.arrays) < 2e7)
        flipped = g.add("Transpose", y, perm=[*range(y.rank - 2), y.rank - 1, y.rank - 2])
        return g.add("MatMul", x, flipped)
    if chance(g, 0.5):
        dims = [columns] if chance(g, 0.2) else [*batch, columns, size]
        return g.add("MatMul", x, g.weights(dims, x.dtype, 0.2))
    dims = [rows] if chance(g, 0.2) else [*batch, size, rows]
    return g.add("MatMul", g.weights(dims, x.dtype, 0.2), x)


def activate(g, x):
    kind = g.random.randrange(10)
    if kind == 0:
        return g.add("Mul", x, g.add("Sigmoid", x))
    if kind == 1:
        return g.add("Clip", x, scalar(g, x, 0), scalar(g, x, 2))
    if kind == 2:
        return g.add("PRelu", x, g.weights(broadcastable(g, x.dims), x.dtype, 0.3))
    smooth = ["Tanh", "Sigmoid", "Gelu", "HardSwish", "LeakyRelu", "Elu", "Softplus", "Erf", "Sin"]
    return g.add("Relu" if kind < 6 else g.random.choice([*smooth, "Exp", "Abs", "Neg"]), x)


def maybe_activate(g, x):
    return activate(g, x) if chance(g, 0.5) else x


def broadcastable(g, dims):
    share = g.random.choice([0, 0.5, 0.8])
    dims = [1 if chance(g, share) else dim for dim in dims]
    return dims[g.random.choice([0, g.random.randint(0, len(dims))]) :]


def partner(g, x):
    """An earlier value that broadcasts with `x`, or a new one."""

    def fits(y):
        pairs = list(zip(reversed(x.dims), reversed(y.dims), strict=False))
        one_way = all(b in (1, a) for a, b in pairs) and y.rank <= x.rank
        is_small = x.arrays[0].size * y.arrays[0].size < MAX_ELEMENTS
        return y.dtype == x.dtype and (one_way or (is_small and all(1 in p for p in pairs)))

    others = [y for y in variables(g) if y is not x and fits(y)]
    if others and chance(g, 0.65):
        return g.random.choice(others)
    return g.weights(broadcastable(g, x.dims), x.dtype)


def arithmetic(g, x):
    op, y = g.random.choice(["Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Div"]), partner(g, x)
    if op == "Div":
        return g.add(op, x, g.add("Max", y, scalar(g, x, 2)))
    return g.add(op, *g.random.sample([x, y], 2))


def select(g, x):
    condition = g.add(g.random.choice(["Less", "GreaterOrEqual"]), x, partner(g, x))
    if chance(g, 0.3):
        condition = g.add(g.random.choice(["And", "Xor"]), condition, partner(g, condition))
    return g.add("Where", condition, partner(g, x), x)


def cast(g, x):
    dtype = np.dtype(g.random.choice([*DTYPES, "float32", "float32"]))
    require(dtype.kind == "f" or not g.has_non_finite)
    if dtype.kind != "f" and x.dtype.kind == "f":
        x = g.add("Clip", x, scalar(g, x, 0), scalar(g, x, 100))
    return g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def reduce(g, x):
    kinds = ["Sum", "Max", "Min"] + ["Mean", "Mean", "L2", "SumSquare"] * (x.dtype.kind == "f")
    op, keep = "Reduce" + g.random.choice(kinds), int(chance(g, 0.7))
    y = g.add(op, x, some_axes(g, x), keepdims=keep)
    return g.add(g.random.choice(["Sub", "Mul"]), x, y) if keep and chance(g, 0.6) else y


def order(g, x):
    require(not g.has_non_finite and all(array.size for array in x.arrays))
    axis = any_axis(g, x)
    if chance(g, 0.25):
        count = min(smallest(x.dims[axis]), g.random.choice([1, 3, 20]))
        return g.add("TopK", x, [count], results=2, axis=axis)[0]
    op, last = g.random.choice(["ArgMax", "ArgMin"]), int(chance(g, 0.3))
    where = g.add(op, x, axis=axis, select_last_index=last)
    return g.add("GatherElements", x, where, axis=axis) if chance(g, 0.3) and x.rank < 4 else where


def softmax(g, x):
    return g.add(g.random.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=any_axis(g, x))


def cumulate(g, x):
    return g.add("CumSum", x, g.constant(any_axis(g, x)), reverse=int(chance(g, 0.3)))


def normalize(g, x):
    kind = g.random.choice(["Layer", "Layer", "Root", "Instance", "Group", "Batch"])
    require(x.rank >= (2 if kind in ("Layer", "Root") else 3) and x.dtype.kind == "f")
    if kind == "Root":
        squares = g.add("ReduceMean", g.add("Pow", x, scalar(g, x, 2)), [any_axis(g, x)])
        return g.add("Div", x, g.add("Sqrt", g.add("Add", squares, scalar(g, x, 0.01))))
    axis = g.random.choice([-1, -1, -1, -2])
    dims = x.dims[axis:] if kind == "Layer" else [fixed(x.dims[1])]
    operands = [x, g.weights(dims, x.dtype), g.weights(dims, x.dtype)]
    if kind == "Batch":
        operands += [g.weights(dims, x.dtype), g.constant(g.numbers.uniform(1, 2, dims), x.dtype)]
    if kind == "Group":
        groups = divisor(g, dims[0])
        ones, zeros = (g.constant([number] * groups, x.dtype) for number in (1, 0))
        y = g.add("InstanceNormalization", g.add("Reshape", x, [0, groups, -1]), ones, zeros)
        return g.add("Reshape", y, g.add("Shape", x))
    return g.add(kind + "Normalization", *operands, **({"axis": axis} if kind == "Layer" else {}))


def transpose(g, x):
    require(x.rank > 1)
    last, first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    anyhow = g.random.sample(range(x.rank), x.rank)
    return g.add("Transpose", x, perm=g.random.choice([last, first, anyhow, anyhow]))


def reshape(g, x):
    axis, kind = any_axis(g, x) % x.rank, g.random.randrange(6)
    if kind == 0 and 1 in x.dims:
        return g.add("Squeeze", x, [x.dims.index(1)])
    if kind == 1 and x.rank < 5:
        return g.add("Unsqueeze", x, [g.random.randint(0, x.rank)])
    stop = g.random.randint(axis + 1, x.rank)
    if kind < 4:
        start = min(axis, max(stop - 2, 0))
        return reshaped(g, x, [*kept(0, start), range(start, stop), *kept(stop, x.rank)])
    require(x.rank < 6)
    size = math.prod(fixed(dim) for dim in x.dims[axis:stop])
    part = divisor(g, size)
    return reshaped(g, x, [*kept(0, axis), part, size // part, *kept(stop, x.rank)])


def move_blocks(g, x):
    size = g.random.choice([2, 2, 3])
    x = same_conv(g, x, 1, size * size * g.random.choice([1, 3, 16]), 3) if x.rank == 4 else x
    if chance(g, 0.4):
        # The reference overlooks a remainder in an empty tensor.
        require(all(n % size == 0 for array in x.arrays for n in array.shape[2:]))
        return g.add("SpaceToDepth", x, blocksize=size)
    return g.add("DepthToSpace", x, blocksize=size, mode=g.random.choice(["DCR", "CRD"]))


def pad(g, x):
    axes, mode = (
        some_axes(g, x),
        g.random.choice(["constant", "constant", "reflect", "edge", "wrap"]),
    )
    axes = list(range(2, x.rank)) if x.rank > 2 and chance(g, 0.6) else axes
    limits = [3 if mode == "constant" else min(smallest(x.dims[a]) - 1, 3) for a in axes]
    require(min(limits) >= 0)
    pads = [g.random.randint(0, limit) for limit in limits * 2]
    return g.add("Pad", x, pads, scalar(g, x, g.random.choice([0, 0, 1])), axes, mode=mode)


def concat(g, x):
    axis = (1 if x.rank > 2 and chance(g, 0.6) else any_axis(g, x)) % x.rank

    def rest(y):
        return y.dtype, y.rank, y.dims[:axis], y.dims[axis + 1 :]

    parts = [x]
    for _ in range(g.random.choice([1, 1, 2, 4])):
        if axis == 1 and 3 <= x.rank <= 5 and chance(g, 0.4):
            parts.append(same_conv(g, x, 1, g.random.choice(CHANNELS), g.random.choice([1, 3])))
        elif chance(g, 0.7):
            parts.append(g.random.choice([x, *(y for y in variables(g) if rest(y) == rest(x))]))
        else:
            dims = [*x.dims[:axis], g.random.choice([0, 1, 1, 3, 16]), *x.dims[axis + 1 :]]
            parts.append(g.weights(dims, x.dtype))
    return g.add("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def split(g, x):
    axis = 1 if x.rank > 2 and chance(g, 0.5) else any_axis(g, x)
    size = fixed(x.dims[axis])
    cut = g.random.choice([size // 2, g.random.randint(0, size)])
    first, second = g.add("Split", x, [cut, size - cut], results=2, axis=axis)
    if chance(g, 0.3):
        return g.add("Mul", first, activate(g, second))
    if chance(g, 0.5):
        return g.add("Concat", g.random.choice([activate, conv])(g, second), first, axis=axis)
    return second


def take_slice(g, x):
    axes, spans = some_axes(g, x)[:2], []
    for axis in axes:
        size = smallest(x.dims[axis])
        start = g.random.choice([0, 1, size // 2, -2])
        end = g.random.choice([2**63 - 1, 2**63 - 1, -1, size // 2 + 1])
        step = g.random.choice([1, 1, 1, 2, 3])
        spans.append((-1, -(2**63), -step) if chance(g, 0.25) else (start, end, step))
    starts, ends, steps = map(list, zip(*spans, strict=True))
    y = g.add("Slice", x, starts, ends, axes, steps)
    require(all(array.size for array in y.arrays) or chance(g, 0.2))
    return y


def gather(g, x):
    axis = any_axis(g, x)
    size = smallest(x.dims[axis])
    require(size > 0 and x.rank < 5)
    indices = np.array(g.numbers.integers(-size, size, g.random.choice([(), (5,), (33,), (2, 7)])))
    where = g.constant(indices) if chance(g, 0.5) else g.define([indices] * g.runs)
    return g.add("Gather", x, where, axis=axis)


def repeat(g, x):
    if 1 in x.dims and chance(g, 0.7):
        return g.add("Expand", x, [g.random.choice([1, 2, 9]) if d == 1 else 1 for d in x.dims])
    axis = any_axis(g, x) % x.rank
    return g.add("Tile", x, [g.random.randint(2, 3) if a == axis else 1 for a in range(x.rank)])


def look_up(g, x):
    """Reads a table at positions that the graph computes."""
    require(x.rank < 4)
    if x.dtype != np.int64:
        x = g.random.choice([order(g, x), g.input(x.dims, np.int64)])
    size = g.random.choice([7, 50])
    table = g.weights([size, g.random.choice(CHANNELS)], np.float32)
    return g.add("Gather", table, g.add("Mod", x, g.constant(size)))


def scatter(g, x):
    require(x.rank > 0 and smallest(x.dims[0]) > 0)
    size = smallest(x.dims[0])
    rows = np.array(g.random.sample(range(size), min(size, 5)))[:, None]
    where = g.constant(rows) if chance(g, 0.5) else g.define([rows] * g.runs)
    updates = activate(g, g.add("GatherND", x, where))
    return g.add("ScatterND", x, where, updates, reduction=g.random.choice(["none", "add"]))


def triangle(g, x):
    return g.add("Trilu", x, g.constant(g.random.randint(-2, 2)), upper=int(chance(g, 0.5)))


def einsum(g, x):
    require(x.rank > 0 and x.dtype.kind == "f")
    sizes = dict(zip("abcdef", x.dims, strict=False))
    left, sizes["z"] = "".join(sizes), g.random.choice(CHANNELS[:12])
    require(max(array.size for array in x.arrays) * sizes["z"] < 3e6)
    right = g.random.sample(list(sizes), g.random.randint(1, min(len(sizes), 3)))
    result = [c for c in sizes if (c in left) != (c in right) or (c in left and chance(g, 0.3))]
    result = g.random.sample(result, len(result)) if chance(g, 0.5) else result
    y = g.weights([sizes[c] for c in right], x.dtype, 0.3)
    return g.add("Einsum", x, y, equation=f"{left},{''.join(right)}->{''.join(result)}")


def quantize(g, x):
    require(not g.has_non_finite)
    scale, zero = g.constant(0.125, np.float32), g.constant(g.random.choice([0, 128]), np.uint8)
    y = x if x.dtype == np.uint8 else g.add("QuantizeLinear", x, scale, zero)
    if chance(g, 0.5):
        return g.add("DequantizeLinear", y, scale, zero)
    require(x.rank > 1 and max(array.size for array in x.arrays) < 50_000)
    w = g.weights([x.dims[-1], g.random.choice(CHANNELS)], np.int8)
    y = g.add("Cast", g.add("MatMulInteger", y, w, zero), to=TensorProto.FLOAT)
    return g.add("Mul", y, scalar(g, y, 0.005))
