"""Chunks, windows and the carry, with a stand-in whose answers are known."""

import logging
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import torch
import vapoursynth as vs
from helpers import ROOT, drawn, luma, offset_of, pan, planes, psnr, same, terrain, texture
from standin import StandIn

from vs_diffuseslide import Settings, interpolate
from vs_diffuseslide.engine.pretrained import sampler
from vs_diffuseslide.engine.settings import Options
from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.filters.frames import to_source
from vs_diffuseslide.timeline import Timeline
from vs_diffuseslide.timeline.chunks import ChunkGrid, sampling_factor

pytestmark = pytest.mark.usefixtures("undoubled")
DRAFT = Settings(steps=0)


def svd(clip, factor=2, **options):
    return interpolate(clip, factor, model="svd", **options)


def ripple(frames):
    """It moves for as long as it is asked to."""
    return drawn(lambda x, y, n: terrain(x + 1.5 * n, y), frames, (64, 64))


def rgb_of(clip, n):
    rgb = clip.resize.Bicubic(format=vs.RGBS, matrix_in=6)
    return torch.from_numpy(np.stack(planes(rgb, n)))[None].clamp(0, 1)


@pytest.mark.parametrize(
    ("rate", "factor"),
    [({"factor": 2}, 2), ({"fps": 60}, 5), ({"fps": "59.94"}, 3), ({"factor": 100}, 8)],
)
def test_the_sampling_factor(rate, factor):
    assert sampling_factor(Timeline.plan(100, Fraction(24), **rate)) == factor


@pytest.mark.parametrize(
    ("factor", "calls", "stride", "bucket"), [(2, 184, 1, 64), (4, 161, 2, 32)]
)
def test_the_paper_preset_makes_the_authors_calls(monkeypatch, factor, calls, stride, bucket):
    model, source = StandIn(monkeypatch), ripple(14)
    svd(source, factor, preset="paper", cuts="off").get_frame(1)
    assert len(model.windows) == calls and set(Counter(model.windows).values()) == {23}
    starts = [start for start, _ in model.windows[: calls // 23]]
    assert starts == list(range(0, stride * len(starts), stride))
    for start, (picture, *told) in zip(starts, model.conditions, strict=True):
        assert (picture - rgb_of(source, int(start))).abs().max() < 0.01 and told == [3, bucket]


@pytest.mark.parametrize("slerp", [False, True])
def test_the_papers_draft_is_a_blend_of_latents(monkeypatch, slerp):
    model, source = StandIn(monkeypatch), pan(9, 2)
    settings = Settings(steps=0, finish=False, slerp=slerp)
    made = rgb_of(svd(source, preset="paper", settings=settings), 1)
    first, second = (model.encode(rgb_of(source, n)) for n in range(2))
    middle = (first + second) / 2
    if slerp:
        middle *= (2 / (1 + torch.cosine_similarity(first.flatten(), second.flatten(), 0))).sqrt()
    assert (made - model.decode(middle)).abs().max() < 0.01


def test_direct_inference_is_one_window_of_pure_noise(monkeypatch):
    seen = []
    model = StandIn(monkeypatch, lambda x, sigma, start, times: seen.append(x / sigma) or start)
    direct = Settings(steps=25, reinjections=0, window=0, finish=False)
    out = svd(ripple(14), 4, preset="paper", cuts="off", settings=direct)
    assert luma(out, 0).std() == 0, "keyframes are repainted, and owe nothing to the draft"
    assert model.windows == [(0, 56)] * 25 and seen[0].std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["YUV420P8", "YUV422P10", "RGB24", "GRAY16", "YUV444PS"])
def test_a_model_that_changes_nothing_gives_the_draft(monkeypatch, name):
    StandIn(monkeypatch)
    matrix = 0 if name == "RGB24" else 1
    source = pan(4, 3, size=(130, 74)).resize.Point(
        format=getattr(vs, name), matrix_in=1, matrix=matrix
    )
    out, draft = svd(source, 3), interpolate(source, 3, settings=DRAFT)
    assert out.format.id == source.format.id and same(out, 3, source, 1) and same(out, 8, source, 2)
    for made, right in zip(planes(out, 1), planes(draft, 1), strict=True):
        assert np.abs(made - right.astype(float)).max() <= (1e-5 if name.endswith("S") else 1)


@pytest.mark.parametrize("matrix", [1, 6, 9])
@pytest.mark.parametrize("full", [0, 1])
def test_the_model_sees_true_colours(matrix, full):
    colour = vs.core.std.BlankClip(None, 8, 8, vs.RGBS, 1, color=[0.8, 0.3, 0.1])
    frame = colour.resize.Point(format=vs.YUV444P12, matrix=matrix, range=full).get_frame(0)
    key = to_source(frame)
    stacked = torch.cat(key.layout.to_planes([torch.tensor(x)[None] for x in key.planes]), 1)
    rgb = key.layout.to_rgb(stacked)
    assert rgb[0, :, 0, 0].tolist() == pytest.approx([0.8, 0.3, 0.1], abs=0.001)
    assert torch.allclose(key.layout.from_rgb(rgb), stacked, atol=1e-6)


def test_what_the_model_does_to_sources_too_does_not_flicker(monkeypatch):
    StandIn(monkeypatch, lambda x, sigma, start, times: start * 0.9 + 0.1)
    source = pan(4, 3)
    out, draft = svd(source, settings=Settings(keyframe_pull=0)), svd(source, settings=DRAFT)
    assert psnr(luma(out, 1), luma(draft, 1)) > 48


def test_highlights_beyond_white_keep_their_range(monkeypatch):
    def dimmer(x, sigma, start, times):
        return start - torch.tensor([0.5 * (t % 1 > 0) for t in times]).view(-1, 1, 1, 1)

    StandIn(monkeypatch, dimmer)
    y, x = np.mgrid[:64, :96]
    blank = vs.core.std.BlankClip(None, 96, 64, vs.RGBS, 2)
    source = clip_of(blank, lambda n: [terrain(x + 2 * n, y, finest=24) / 25] * 3)
    made, draft = luma(svd(source), 1), luma(svd(source, settings=DRAFT), 1)
    assert made.max() > 6 and np.median(draft - made) == pytest.approx(0.25, abs=0.03)


def swaying(x, y, t):
    """Between keyframes it runs up to 3 px ahead, which no draft can know."""
    return texture(x + 4 * t + 3 * np.sin(np.pi * t) ** 2, y)


def oracle(monkeypatch, size):
    def true_latents(x, sigma, start, times):
        height, width = (2 * n for n in x.shape[2:])
        rows, columns = np.mgrid[:height, :width]
        zoom = size[0] / width
        frames = [
            swaying((columns + 0.5) * zoom - 0.5, (rows + 0.5) * zoom - 0.5, float(t))
            for t in times
        ]
        grey = (torch.tensor(np.stack(frames), dtype=torch.float32)[:, None] - 16) / 219
        return model.encode(grey.expand(-1, 3, -1, -1))

    model = StandIn(monkeypatch, true_latents)
    return model, drawn(swaying, 3, size)


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_times_between_sampled_frames_get_the_models_change(monkeypatch, preset):
    _, source = oracle(monkeypatch, (128, 96))
    out = svd(source, 11, preset=preset)
    times = np.arange(1, 11) / 11
    right = 4 * times + 3 * np.sin(np.pi * times) ** 2
    found = [offset_of(luma(out, n), near) for n, near in enumerate(right, 1)]
    assert found == pytest.approx(right, abs=0.35)


def test_a_large_frame_is_refined_at_the_models_size(monkeypatch):
    model, source = oracle(monkeypatch, (256, 144))
    out = svd(source, settings=Settings(scale=0.125))
    assert offset_of(luma(out, 1), 5) == pytest.approx(5, abs=0.3)
    assert model.conditions[0][0].shape == (1, 3, 72, 128) and (out.width, out.height) == (256, 144)


def test_no_window_crosses_a_cut(monkeypatch):
    model, source = StandIn(monkeypatch), ripple(12)
    marked = source[:4] + source[4].std.SetFrameProps(_SceneChangeNext=1) + source[5:]
    out = svd(marked)
    list(out.frames())
    assert sorted((run[0], run[-1]) for run in model.runs) == [(0, 4.5), (5, 11.5)]
    assert same(out, 9, source, 4)


def smoothing(x, sigma, start, times):
    """The exact denoiser for a Gaussian process in time, which leans on neighbouring frames."""
    t = torch.tensor([float(time) for time in times], dtype=torch.float64)
    prior = 0.3 * (-(((t[:, None] - t) / 2) ** 2) / 2).exp()
    gain = torch.linalg.solve(prior + sigma**2 * torch.eye(len(t)), prior).T.float()
    return torch.einsum("ij,j...->i...", gain, x)


def test_chunk_borders_are_no_worse_than_their_insides(monkeypatch, coarse):
    StandIn(monkeypatch, smoothing)
    true = drawn(lambda x, y, n: texture(x + n / 8, y), 4 * 93, (64, 64))

    def render():
        settings = Settings(finish=False, steps=6, keyframe_pull=0)
        out = svd(true[::4], 4, draft="linear", cuts="off", settings=settings)
        return np.stack([luma(out, n) for n in range(368)])

    def steps(frames):
        """The error in each change from one frame to the next, which is what a seam is."""
        errors = np.diff(frames - np.stack([luma(true, n) for n in range(368)]), axis=0)
        return np.sqrt(np.square(errors).mean((1, 2)))

    chunked, borders = render(), [119, 239, 359]
    # Windows start every 12 frames, so these steps lie in them as the borders do.
    inside = [n for n in range(23, 360, 12) if n not in borders]
    monkeypatch.setattr(ChunkGrid, "plan", lambda *_: ChunkGrid(100, 0))
    whole = render()
    monkeypatch.setattr(ChunkGrid, "plan", lambda *_: ChunkGrid(30, 0))
    at_borders, within, unbroken, no_halo = (
        steps(frames)[where]
        for frames, where in (
            (chunked, borders),
            (chunked, inside),
            (whole, borders),
            (render(), borders),
        )
    )
    print(f"borders {at_borders}, in one run {unbroken}, with no halo {no_halo}, inside {within}")
    assert at_borders.max() <= within.max() < no_halo.max()
    assert at_borders == pytest.approx(unbroken, rel=0.01) and psnr(chunked, whole) > 55


def test_a_seek_costs_one_chunk_and_gives_the_same_frames(monkeypatch):
    model, fetched = StandIn(monkeypatch, smoothing), Counter()
    plain = ripple(100_000)
    source = plain.std.ModifyFrame(plain, lambda n, f: (fetched.update([n]), f)[1])
    options = {"preset": "fast", "draft": "linear", "cuts": "off"}
    out, frames = svd(source, 8, **options), list(range(400_000 - 6, 400_000 + 6))
    expected = {n: luma(out, n) for n in frames}
    assert [(run[0], run[-1]) for run in model.runs] == [(49980, 50004), (49996, 50020)]
    assert set(fetched) == set(range(49977, 50024)) and max(fetched.values()) == 1
    again = svd(source, 8, **options)
    random.Random(0).shuffle(frames)
    assert all(np.array_equal(luma(again, n), expected[n]) for n in frames)


def test_the_time_is_estimated_once_from_the_first_sweep(monkeypatch, caplog):
    def ten_seconds(x, sigma, start, times):
        clock[0] += 10
        return start

    clock, model = [0], StandIn(monkeypatch, ten_seconds)
    monkeypatch.setattr(sampler, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with caplog.at_level(logging.WARNING):
        svd(ripple(14), preset="paper", cuts="off").get_frame(1)
    [line] = [text for text in caplog.messages if "will take" in text]
    assert line.endswith("0:30:40") and len(model.windows) * 10 == 30 * 60 + 40


def test_overflow_and_running_out_of_memory_are_named(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    model = StandIn(monkeypatch, exhausted)
    with pytest.raises(Exception, match=r"ran out of memory.*scale and decode_chunk"):
        svd(pan(4, 2)).get_frame(1)
    model.clean = lambda x, *_: x * torch.nan
    with pytest.raises(Exception, match="not finite"):
        svd(pan(4, 2)).get_frame(1)


@pytest.mark.parametrize("model", ["svd", "i2vgen"])
def test_presets_cost_less_than_the_paper_and_the_docs_say_how_much(monkeypatch, model):
    backbone, costs = StandIn(monkeypatch), []
    backbone.frames = {"svd": 14, "i2vgen": 16}[model]
    docs = (ROOT / "docs/pretrained-models.md").read_text(encoding="utf-8").splitlines()
    for preset in ("fast", "standard", "best", "paper"):
        plans = {k: Options(model=model, preset=preset).plan_at(k) for k in (2, 4)}
        samplers = [sampler.RunSampler(backbone, plan, k, 0, None) for k, plan in plans.items()]
        costs.append([len(s.sweeps) / s.stride * (1 + (plans[2].guidance > 1)) for s in samplers])
        [row] = [line for line in docs if line.startswith(f"| `{model}` | `{preset}` |")]
        assert row.endswith("| {:.1f} | {:.1f} |".format(*costs[-1]))
    assert (np.diff(costs, axis=0) > 0).all()
