"""Flow between keyframes, paths through them, warping, and evidence of cuts.

Pictures are (batch, channel, height, width). A flow is (batch, 2, height, width), x then y, in
pixels of its own grid, and always float32: half precision cannot address a 1440p frame.
"""
