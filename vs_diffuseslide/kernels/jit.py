"""How kernels are compiled and called."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

type Array = Any

f32, index, prange = np.float32, np.uint32, numba.prange
"""Numba widens to 64 bits at any literal, and checks every signed index for a negative value."""

_ARITHMETIC = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "nnan"}, "error_model": "numpy"}
_ONLY_PRANGE = dict.fromkeys(
    ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"), False
)
_ONE_AT_A_TIME = threading.Lock()
"""Numba's simplest thread pool aborts if two threads enter it."""

# Starting its pool sets OpenMP's thread count for the thread that does it, and torch shares that.
with ThreadPoolExecutor(1) as _elsewhere:
    _elsewhere.submit(numba.get_num_threads).result()


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    return numba.njit(function, forceinline=True, **_ARITHMETIC)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """It is called with tensors, and runs on as many threads as torch does."""
    compiled = numba.njit(
        function, parallel=dict(_ONLY_PRANGE), nogil=True, cache=True, **_ARITHMETIC
    )

    def call(*arguments: object) -> None:
        with _ONE_AT_A_TIME:
            numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
            compiled(*map(_plain, arguments))

    return call


def _plain(value: object) -> object:
    if isinstance(value, Tensor):
        return value.detach().contiguous().numpy()
    return f32(value) if isinstance(value, float) else value


@inline
def bounded(position: Any, least: int, most: int) -> Any:  # noqa: ANN401
    """A whole position in a range. As integers, even what is not a number ends up inside it."""
    return index(min(max(np.int32(position), np.int32(least)), np.int32(most)))


@inline
def corner(position: Any, size: int) -> tuple[Any, Any, Any]:  # noqa: ANN401
    """The samples either side of a position, with the border repeated, and the second's share."""
    position = min(max(position, f32(0)), f32(size - 1))
    low = bounded(position, 0, size - 1)
    return low, index(min(low + 1, size - 1)), position - f32(low)


@inline
def follow(flow: Array, y: int, xs: Array, ys: Array) -> None:
    """Where a flow sends each cell of row `y`."""
    for i in range(len(xs)):
        xs[i], ys[i] = flow[0, y, i] + f32(np.int32(i)), flow[1, y, i] + f32(y)


@inline
def locate(xs: Array, ys: Array, height: int, width: int, at: Array) -> None:
    """Split positions into the flat index of the 2x2 samples round each, and the place in those.

    Apart from the reads, which cannot be, this is vectorised. Sides must be 2 or more.
    """
    right, bottom, stride = np.int32(width - 2), np.int32(height - 2), np.int32(width)
    for i in range(len(xs)):
        x, y = min(max(xs[i], f32(0)), f32(width - 1)), min(max(ys[i], f32(0)), f32(height - 1))
        left, top = (
            min(max(np.int32(x), np.int32(0)), right),
            min(max(np.int32(y), np.int32(0)), bottom),
        )
        xs[i], ys[i], at[i] = x - f32(left), y - f32(top), top * stride + left


@inline
def bilinear(flat: Array, at: Any, width: int, wide: Any, tall: Any) -> Any:  # noqa: ANN401
    one, top = np.uint64(1), np.uint64(at)
    bottom = top + np.uint64(width)
    upper = flat[top] + wide * (flat[top + one] - flat[top])
    lower = flat[bottom] + wide * (flat[bottom + one] - flat[bottom])
    return upper + tall * (lower - upper)


@inline
def log1p(x: Any) -> Any:  # noqa: ANN401
    """Right to 1e-6 from 0 up. Unlike the library's, it can be vectorised."""
    bits = f32(x + f32(1)).view(np.int32)
    exponent = np.int32((bits - 0x3F3504F3) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    series = f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7)))
    return f32(exponent) * f32(0.69314718) + s * series


@inline
def decay(x: Any) -> Any:  # noqa: ANN401
    """The exponential of a number up to 0. It stops at e^-30, since denormals are very slow."""
    twos = max(x, f32(-30)) * f32(1.44269504)
    whole = np.rint(twos)
    r = (twos - whole) * f32(0.69314718)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))) * power


@inline
def compressed(x: Any) -> Any:  # noqa: ANN401
    return np.copysign(log1p(abs(x)), x)
