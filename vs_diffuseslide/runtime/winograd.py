"""3x3 convolutions with half the multiplications, by Winograd's F(4, 3) down the columns.

Six rows of the input are mixed into six others, each of those gets a 1x3 convolution of its own,
and the results are mixed into four rows of the output (Lavin and Gray, 2016).

Import it only after `exported.openvino`, which keeps OpenVINO's telemetry out.
"""

from functools import reduce

import numpy as np
import openvino as ov
from openvino import opset13 as ops

_ROWS = 4
_LEAST_CHANNELS = 48
"""With fewer, mixing the rows takes as long as it saves."""


def _powers(count: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of `count` terms at five points and at infinity."""
    finite = np.vander([0, 1, -1, 2, -2], count, increasing=True)
    return np.vstack([finite, np.eye(count)[-1]])


_INPUT, _KERNEL, _OUTPUT = np.linalg.inv(_powers(_ROWS + 2)).T, _powers(3), _powers(_ROWS)
"""Each has a row for each of the six convolutions."""


def by_winograd(conv: ov.Node) -> ov.Node | None:
    """An equivalent of a convolution, or None if there is no faster one."""
    x, own, kernel = conv.input_value(0), conv.get_attributes(), conv.input_value(1).get_node()
    plain = all(own[name] == [1, 1] for name in ("strides", "dilations", "pads_begin", "pads_end"))
    if not plain or x.element_type != ov.Type.f32 or kernel.get_type_name() != "Constant":
        return None
    (count, inputs, height, width), (outputs, _, *window) = x.shape, kernel.shape
    if window != [3, 3] or min(inputs, outputs) < _LEAST_CHANNELS:
        return None
    terms, below = [], 1 + -height % _ROWS
    kernels = np.einsum("nk,oikl->noil", _KERNEL, kernel.data)[:, :, :, None]
    for before, weights, after in zip(_INPUT, kernels, _OUTPUT, strict=True):
        taps = _floats(np.tile(before[:, None], (inputs, 1, 1, 1, 1)))
        mixed = ops.group_convolution(x, taps, [_ROWS, 1], [1, 0], [below, 0], [1, 1])
        product = ops.convolution(mixed, _floats(weights), [1, 1], [0, 1], [0, 1], [1, 1])
        # OpenVINO stores channels last here, so this copies nothing.
        rows = ops.transpose(product, [0, 2, 3, 1])
        rows = ops.reshape(rows, [count, -1, 1, width * outputs], False)
        terms.append(ops.multiply(rows, _floats(after[:, None])))
    y = ops.reshape(reduce(ops.add, terms), [count, -1, width, outputs], False)
    return ops.transpose(ops.slice(y, [0], [height], [1], [1]), [0, 3, 1, 2])


def _floats(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.float32)
