"""The engine on a GPU. Run it with `python -m unittest discover tests/gpu`.

It needs only torch, NumPy and safetensors.
Without a GPU, the same checks of the picture run on the CPU in half precision.
"""

import gc
import unittest
from contextlib import ExitStack
from random import Random
from unittest import mock

import numpy as np
import torch

from vs_diffuseslide import kernels
from vs_diffuseslide.engine.keyframes import Chunk, Keyframe
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.motion import layers
from vs_diffuseslide.timeline import Timeline

GPU = torch.accelerator.current_accelerator(check_available=True)


def picture(size, time):
    y, x = np.mgrid[: size[0], : size[1]].astype(np.float32)
    x += 2 * time
    return 128 + 50 * np.sin(x / 5 + np.sin(x / 23)) * np.cos(y / 7) + 40 * np.sin(x / 31 + y / 11)


def render(device, size, frames, keys=4, bits=8, preset="standard"):
    """Some output frames of a pan at 2x, on the scale of 8 bits."""
    scale, kind = 2 ** (bits - 8), np.uint8 if bits == 8 else np.uint16
    options = Options(device=str(device), preset=preset)
    renderer, made = Renderer(Timeline.plan(keys, None, factor=2), options), {}
    for n in frames:
        near = [key for key in renderer.keys(n) if 0 <= key < keys]
        planes = {key: (picture(size, key) * scale).round().astype(kind) for key in near}
        chunk = Chunk({key: Keyframe([planes[key]], Layout("grey", bits)) for key in near})
        made[n] = renderer.render(n, chunk).planes[0] / scale
    return made


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.mean((a - b) ** 2), 1e-9))


class Pictures:
    def setUp(self):
        self.enterContext(mock.patch.object(kernels, "suit", lambda *_: False))

    def on_trial(self, *arguments, **keywords):
        with ExitStack() as patches:
            if self.device == "cpu":
                patches.enter_context(mock.patch.object(layers, "HALF_PRECISION", {"cpu"}))
            return render(self.device, *arguments, **keywords)

    def test_it_agrees_with_the_cpu_in_full_precision(self):
        for options in ({}, {"bits": 10, "preset": "fast"}):
            full = render("cpu", (112, 192), [1], keys=2, **options)
            half = self.on_trial((112, 192), [1], keys=2, **options)
            self.assertGreater(psnr(full[1], half[1]), 50)

    def test_coordinates_past_2048_are_as_exact_as_the_rest(self):
        size = (32, 2560)
        made, true = self.on_trial(size, [1], keys=2)[1], picture(size, 0.5)
        self.assertGreater(psnr(made, render("cpu", size, [1], keys=2)[1]), 50)
        left, right = (psnr(made[:, part], true[:, part]) for part in np.s_[8:2048, 2048:-8])
        self.assertGreater(right, left - 0.5)


class HalfPrecisionOnTheCpu(Pictures, unittest.TestCase):
    device = "cpu"


@unittest.skipUnless(GPU, "needs a GPU")
class OnTheGpu(Pictures, unittest.TestCase):
    device = GPU

    def test_frames_repeat_exactly_in_any_order(self):
        frames = list(range(1, 14, 2))
        first = render(GPU, (360, 640), frames, keys=8)
        again = render(GPU, (360, 640), Random(0).sample(frames, len(frames)), keys=8)
        for n in frames:
            np.testing.assert_array_equal(first[n], again[n])

    def peak_memory(self, size, keys):
        gc.collect()
        torch.accelerator.reset_peak_memory_stats()
        render(GPU, size, range(1, 2 * keys - 2, 2), keys=keys)
        return torch.accelerator.max_memory_allocated()

    @unittest.skipUnless(GPU and GPU.type == "cuda", "needs CUDA's memory statistics")
    def test_memory_is_bounded(self):
        short, long = (self.peak_memory((144, 256), keys) for keys in (16, 160))
        self.assertLess(long, 1.05 * short)
        self.assertLess(self.peak_memory((2160, 3840), 12), 8e9)
