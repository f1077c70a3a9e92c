"""The engine on a GPU. Run it with `python -m unittest discover tests/gpu`.

It needs only torch, NumPy, Pillow and safetensors. Graphs are captured but not compiled, except in
one test. Without a GPU, the checks of the picture run on the CPU, in half precision and in batches.
"""

import gc
import unittest
from random import Random
from unittest import mock

import numpy as np
import torch

from vs_diffuseslide import Settings, interpolate_frames
from vs_diffuseslide.engine import loading
from vs_diffuseslide.engine.renderer import Renderer
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.engine.sources import Chunk, Source
from vs_diffuseslide.models.mivid.weights import BUNDLED_V1
from vs_diffuseslide.ops.layout import Layout
from vs_diffuseslide.runtime.captured import Captured
from vs_diffuseslide.runtime.choice import fastest_runtime
from vs_diffuseslide.runtime.eager import Eager, Tuning
from vs_diffuseslide.timeline import Timeline

GPU = torch.accelerator.current_accelerator(check_available=True)
CUDA = GPU is not None and GPU.type == "cuda"
CUT = 6


def picture(size, time):
    """A pan, and from `CUT` on another shot."""
    y, x = np.mgrid[: size[0], : size[1]].astype(np.float32)
    x += 2 * time
    if time >= CUT:
        return 90 + 70 * np.sin(y / 3 + 4 * np.sin(x / 17 + y / 29)) * np.cos(x / 13)
    return 128 + 50 * np.sin(x / 5 + np.sin(x / 23)) * np.cos(y / 7) + 40 * np.sin(x / 31 + y / 11)


def render(device, size, frames, keys=4, bits=8, factor=2, **options):
    """Some output frames, on the scale of 8 bits. One that is a source frame's copy is its key."""
    scale, kind = 2 ** (bits - 8), np.uint8 if bits == 8 else np.uint16
    timeline = Timeline.plan(keys, None, factor=factor)
    renderer, made = Renderer(timeline, Options(device=str(device), **options), size), {}
    for n in frames:
        near = [key for key in renderer.source_range(n) if 0 <= key < keys]
        planes = {key: (picture(size, key) * scale).round().astype(kind) for key in near}
        chunk = Chunk({key: Source([planes[key]], Layout("grey", bits)) for key in near})
        frame = renderer.render(n, chunk)
        made[n] = frame.planes[0].numpy() / scale if frame.planes else frame.source_index
    return made


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.mean((a - b) ** 2), 1e-9))


def running(runtime):
    """Weights of format 1 cannot be traced or captured, so they stay on plain torch."""

    def tuned(given, _, device, __):
        return loading._placed(given, runtime() if given.static else Eager(device))

    return mock.patch.object(loading, "_tuned", tuned)


def reference(*arguments, **options):
    with running(lambda: Eager(torch.device("cpu"))):
        return render("cpu", *arguments, **options)


class Pictures:
    def setUp(self):
        self.enterContext(running(self.runtime))

    def test_it_agrees_with_the_cpu_in_full_precision(self):
        for options in ({}, {"bits": 16, "preset": "fast"}):
            full = reference((128, 192), [3], **options)
            self.assertGreater(
                psnr(full[3], render(self.device, (128, 192), [3], **options)[3]), 50
            )

    def test_frames_repeat_exactly_in_any_order_and_stop_at_a_cut(self):
        frames, options = list(range(23)), {"keys": 9, "factor": "5/2"}
        first = render(self.device, (32, 48), frames, **options)
        again = render(self.device, (32, 48), Random(0).sample(frames, 23), **options)
        for n in frames:
            np.testing.assert_array_equal(first[n], again[n])
        self.assertEqual([first[n] for n in (13, 14, 15)], [5, 5, 6])
        self.assertGreater(psnr(first[17][:, 8:-8], picture((32, 48), 6.8)[:, 8:-8]), 36)


class HalfPrecisionOnTheCpu(Pictures, unittest.TestCase):
    device = "cpu"

    def runtime(self):
        runtime = Eager(torch.device("cpu"), Tuning(batch=4))
        runtime.precision = torch.float16
        return runtime


@unittest.skipUnless(GPU, "needs a GPU")
class OnTheGpu(Pictures, unittest.TestCase):
    device = GPU

    def runtime(self):
        return fastest_runtime(GPU)(loading.choose_device(None), Tuning(batch=4, compile=False), "")

    def test_coordinates_past_2048_are_as_exact_as_the_rest(self):
        size = (64, 2560)
        made, true = render(GPU, size, [1], keys=2)[1], picture(size, 0.5)
        self.assertGreater(psnr(made, reference(size, [1], keys=2)[1]), 50)
        left, right = (psnr(made[:, part], true[:, part]) for part in np.s_[8:2048, 2048:-8])
        self.assertGreater(right, left - 0.5)

    def test_the_other_ways_to_make_a_frame_agree_with_the_cpu(self):
        for n, options in (
            (11, {"cuts": "extend"}),
            (11, {"cuts": "blend"}),
            (3, {"duplicates": "retime"}),
            (3, {"duplicates": "cel"}),
            (3, {"shutter": 180}),
            (3, {"preset": "best"}),
            (3, {"settings": Settings(steps=2)}),
            (3, {"weights": BUNDLED_V1}),
        ):
            with self.subTest(**options):
                own = render(GPU, (128, 192), [n], keys=8, **options)[n]
                self.assertGreater(psnr(own, reference((128, 192), [n], keys=8, **options)[n]), 50)

    def test_tensors_stay_on_their_device(self):
        frames = [torch.tensor(picture((128, 192), n) / 255)[..., None] for n in range(5)]
        there = list(interpolate_frames(x.to(GPU) for x in frames))
        self.assertEqual({x.device.type for x in there}, {GPU.type})
        self.assertTrue(torch.stack(there).cpu().equal(torch.stack([*interpolate_frames(frames)])))

    @unittest.skipUnless(CUDA, "needs CUDA")
    def test_graphs_are_captured_and_a_failure_to_is_said(self):
        with self.assertLogs("vs_diffuseslide") as said:
            captured = render(GPU, (128, 192), [3])[3]
        self.assertEqual(len(said.output), 1, said.output)
        failing = mock.patch.object(Captured, "_capture", side_effect=RuntimeError("no graphs"))
        with failing, self.assertLogs("vs_diffuseslide") as said:
            self.assertGreater(psnr(render(GPU, (128, 192), [3])[3], captured), 60)
        self.assertIn("no graphs", said.output[-1])

    @unittest.skipUnless(CUDA, "needs CUDA")
    def test_memory_is_bounded(self):
        def peak(size, keys):
            gc.collect()
            torch.cuda.reset_peak_memory_stats()
            frames = [picture(size, n).astype(np.uint8) for n in range(3)]
            for _ in interpolate_frames(frames[n % 3] for n in range(keys)):
                pass
            return torch.cuda.max_memory_allocated()

        # Each run has streams of its own, and cuBLAS keeps a workspace for each.
        short, long = (peak((144, 256), keys) for keys in (80, 400))
        self.assertLess(long, short + 50e6)
        self.assertLess(peak((2160, 3840), 12), 6e9)


@unittest.skipUnless(CUDA, "needs CUDA")
class Compiled(unittest.TestCase):
    def test_it_repeats_exactly_and_agrees_with_the_cpu(self):
        frames = [1, 3, 9, 13]
        first = render(GPU, (128, 192), frames, keys=9, settings=Settings(compile=True))
        with self.assertLogs("vs_diffuseslide") as said:
            again = render(GPU, (128, 192), frames[::-1], keys=9)
        self.assertIn("loading the network that was compiled", "".join(said.output))
        self.assertNotIn("failed", "".join(said.output))
        full = reference((128, 192), frames, keys=9)
        for n in frames:
            np.testing.assert_array_equal(first[n], again[n])
            self.assertGreater(psnr(first[n], full[n]), 50)
