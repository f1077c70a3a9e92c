"""One bicubic read, four samples at a time. Numba has no vector types, so it is LLVM's own code."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .jit import Array, bounded, f32, inline

_FOUR = ir.VectorType(ir.FloatType(), 4)
_POWERS = ((-0.75, 1.25, -1.25, 0.75), (1.5, -2.25, 1.5, -0.75), (-0.75, 0, 0.75, 0), (0, 1, 0, 0))
"""The four samples' weights as polynomials, from the cube down. They are torch's."""


@intrinsic  # type: ignore[untyped-decorator]
def _patch(_: Any, address: Any, start: Any, stride: Any, wide: Any, tall: Any) -> Any:  # noqa: ANN401
    """The weighted sum of the 4x4 samples from `start` on."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:  # noqa: ANN401
        data = code.inttoptr(arguments[0], ir.FloatType().as_pointer())

        def pick(vector: Any, *lanes: int) -> Any:  # noqa: ANN401
            return code.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), 4)(lanes))

        def times_plus(a: Any, b: Any, c: Any) -> Any:  # noqa: ANN401
            return code.fadd(code.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        def weights(share: Any) -> Any:  # noqa: ANN401
            t = pick(code.insert_element(_FOUR(None), share, ir.IntType(32)(0)), 0, 0, 0, 0)
            total, *rest = (_FOUR([float(c) for c in power]) for power in _POWERS)
            for power in rest:
                total = times_plus(total, t, power)
            return total

        down, at, total = weights(arguments[4]), arguments[1], _FOUR(None)
        for row in range(4):
            samples = code.load(code.bitcast(code.gep(data, [at]), _FOUR.as_pointer()), align=4)
            total = times_plus(samples, pick(down, row, row, row, row), total)
            at = code.add(at, arguments[2])
        total = code.fmul(total, weights(arguments[3]))
        total = code.fadd(total, pick(total, 2, 3, 0, 1))
        return code.extract_element(code.fadd(total, pick(total, 1, 0, 3, 2)), ir.IntType(32)(0))

    return numba.float32(
        numba.uintp, numba.int64, numba.int64, numba.float32, numba.float32
    ), generate


@inline
def read_row(plane: Array, xs: Array, ys: Array, cells: Array, edge: Array, out: Array) -> None:
    """Read a plane at some positions. They are overwritten.

    `cells` is room for three rows of integers, and `edge` for sixteen samples.
    """
    (height, width), left, top, beyond = plane.shape, cells[0], cells[1], cells[2]
    for i in range(len(xs)):
        x, y = min(max(xs[i], f32(-2)), f32(width + 1)), min(max(ys[i], f32(-2)), f32(height + 1))
        left[i], top[i] = np.int32(np.floor(x)) - 1, np.int32(np.floor(y)) - 1
        xs[i], ys[i] = x - np.floor(x), y - np.floor(y)
    address, outside = plane.ctypes.data, 0
    for i in range(len(xs)):
        if (left[i] >= 0) & (left[i] < width - 3) & (top[i] >= 0) & (top[i] < height - 3):
            out[i] = _patch(address, top[i] * width + left[i], width, xs[i], ys[i])
        else:
            beyond[outside] = i
            outside += 1
    for i in beyond[:outside]:
        for k in range(16):
            row, column = top[i] + k // 4, left[i] + k % 4
            edge[k] = plane[bounded(row, 0, height - 1), bounded(column, 0, width - 1)]
        out[i] = _patch(edge.ctypes.data, 0, 4, xs[i], ys[i])
