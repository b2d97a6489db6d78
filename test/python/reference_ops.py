"""Operators that the ONNX reference lacks, rounds, or computes one element at a time."""

import math

import numpy as np
from onnx.reference.op_run import OpRun


def taps(kernel, strides, dilations, counts):
    """Yields each position in the kernel, with the slice of the padded image that it meets."""
    for tap in np.ndindex(*kernel):
        spans = zip(tap, strides, dilations, counts, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, s, d, n in spans))


def windows(x, fill, *, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode=0, **_):
    """Returns one array for each tap. What `ceil_mode` adds beyond the padding is `fill[1]`."""
    size, strides = np.array(x.shape[2:]), np.array(strides)
    reach = (np.array(kernel_shape) - 1) * dilations + 1
    if auto_pad == "NOTSET":
        before, after = np.reshape(pads, (2, -1))
    else:
        total = np.maximum((size - 1) // strides * strides + reach - size, 0)
        before = (total + (auto_pad == "SAME_LOWER")) // 2
        after = total - before
    slack = size + before + after - reach
    if (slack < 0).any():
        raise ValueError("the window is larger than the image")
    counts = (slack + ceil_mode * (strides - 1)) // strides + 1
    if ceil_mode:
        counts -= (counts - 1) * strides >= size + before
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fill[0])
    x = np.pad(x, [(0, 0), (0, 0), *((0, s) for s in strides)], constant_values=fill[1])
    return [x[where] for _, where in taps(kernel_shape, strides, dilations, counts)]


def multiply_groups(weights, x):
    """Applies `weights[group, output, input]` at each pixel."""
    groups, outputs, inputs = weights.shape
    pixels = x.reshape(len(x), groups, inputs, int(np.prod(x.shape[2:])))
    product = np.ascontiguousarray(weights) @ np.ascontiguousarray(pixels)
    return product.reshape(len(x), groups * outputs, *x.shape[2:])


def add_bias(y, bias):
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


class Conv(OpRun):
    def _run(self, x, w, bias=None, *, group, **window):
        w = w.reshape(group, len(w) // group, w.shape[1], -1)
        parts = enumerate(windows(x, (0, 0), **window))
        return (add_bias(sum(multiply_groups(w[..., tap], part) for tap, part in parts), bias),)


class ConvTranspose(OpRun):
    def _run(self, x, w, bias=None, *, group, strides, dilations, pads, output_padding, **_):
        kernel = w.shape[2:]
        size = (np.array(x.shape[2:]) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
        size += output_padding
        y = np.zeros((len(x), group * w.shape[1], *size), x.dtype)
        w = w.reshape(group, len(w) // group, *w.shape[1:]).swapaxes(1, 2)
        for tap, where in taps(kernel, strides, dilations, x.shape[2:]):
            y[where] += multiply_groups(w[(..., *tap)], x)
        before, after = np.reshape(pads, (2, -1))
        if (size <= before + after).any():
            raise ValueError("the padding leaves nothing")
        return (add_bias(y[(..., *map(slice, before, size - after))], bias),)


def count_taps(x, counts_padding, window):
    counts = sum(windows(np.ones((1, 1, *x.shape[2:]), x.dtype), (counts_padding, 0), **window))
    if not counts.all():
        raise ValueError("a window holds only padding")
    return counts


class MaxPool(OpRun):
    def _run(self, x, **window):
        count_taps(x, 0, window)
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return (np.max(windows(x, (lowest, lowest), **window), axis=0),)


class AveragePool(OpRun):
    def _run(self, x, *, count_include_pad, **window):
        return (sum(windows(x, (0, 0), **window)) / count_taps(x, count_include_pad, window),)


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


class Erf(OpRun):
    def _run(self, x):
        return (erf(x),)


class Gelu(OpRun):
    def _run(self, x, **_):
        return (x / 2 * (1 + erf(x * 0.5**0.5)),)


REFERENCE_OPS = [Conv, ConvTranspose, MaxPool, AveragePool, Erf, Gelu]
