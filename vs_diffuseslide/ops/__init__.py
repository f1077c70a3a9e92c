"""Planes and pictures: resizing, warping, splatting and blending.

Tensors are (N, C, H, W). A flow is (N, 2, H, W), x then y, in pixels of its own grid, and always
float32: half precision cannot address a 1440p frame. A batch of pairs is (2N, C, H, W), with each
pair's first frame followed by its second. Nothing here reads a value back to the host.
"""
