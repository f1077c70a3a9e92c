"""`interpolate`: raise a clip's frame rate."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate

import vapoursynth as vs

from ..engine.renderer import Renderer
from ..engine.settings import Options, Settings
from ..errors import Refusal
from ..timeline import Rational, Timeline
from .frames import duration_of
from .graph import build

MAX_PIXELS = 8192 * 8192


class FilterError(vs.Error, ValueError):
    """A filter refused its arguments."""


@contextmanager
def refusing_as(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise FilterError(f"{name}: {refusal}") from None


def interpolate(
    clip: vs.VideoNode,
    factor: Rational | None = None,
    *,
    fps: Rational | None = None,
    model: str = "mivid",
    weights: str | os.PathLike[str] | None = None,
    preset: str = "standard",
    draft: str | None = None,
    cuts: str = "hold",
    timestamps: Sequence[Rational] | None = None,
    prompt: str = "",
    device: str | None = None,
    seed: int = 0,
    settings: Settings | None = None,
) -> vs.VideoNode:
    """Change a clip's frame rate by `factor`, or to `fps`, keeping its duration and format.

    Args:
        clip: Progressive YUV, RGB or grey; 8 to 16 bits or float; constant size and format.
        factor: Output frames per source frame, such as 2, "5/2" or Fraction(5, 2).
        fps: The output rate, such as 60 or "60000/1001". Give this or `factor`.
        model: "mivid", which ships in the package; or "svd" or "i2vgen", which are downloaded.
        weights: In place of the model's own: a file for "mivid", else a folder or a hub id.
        preset: "standard", "fast", "best" or, for "svd" and "i2vgen", "paper".
        draft: The first guess: "motion", or "linear" for a plain blend.
        cuts: "hold" repeats the last frame of a shot. "off" turns the detector off, and then only
            frames marked with `_SceneChangeNext` or `_SceneChangePrev` are held.
        timestamps: When each source frame starts, in seconds, and optionally when the last ends.
            Without them the clip's rate is trusted.
        prompt: What the clip shows, for "i2vgen".
        device: A torch device, such as "cpu" or "cuda:1". The default is the best one present.
        seed: Keys the sampler's noise.
        settings: Overrides parts of the preset.

    Raises:
        vapoursynth.Error: An argument is wrong. It is also a ValueError.
    """
    with refusing_as("interpolate"):
        check_clip(clip)
        options = Options(
            model=model,
            weights=weights,
            preset=preset,
            draft=draft,
            cuts=cuts,
            prompt=prompt,
            device=device,
            seed=seed,
            settings=settings,
        )
        rate = Fraction(clip.fps_num, clip.fps_den) if clip.fps_num else None
        if rate is None and timestamps is None and fps is not None and factor is None:
            timestamps = _read_timestamps(clip)
        timeline = Timeline.plan(
            clip.num_frames, rate, factor=factor, fps=fps, timestamps=timestamps
        )
        return build(clip, Renderer(timeline, options, vs.core.num_threads))


def check_clip(clip: object) -> None:
    if not isinstance(clip, vs.VideoNode):
        raise Refusal(f"clip must be a VideoNode, not {type(clip).__name__}")
    if not clip.width or clip.format.color_family == vs.UNDEFINED:
        raise Refusal("the clip changes size or format part way: resize it to one first")
    if clip.format.sample_type == vs.INTEGER and clip.format.bits_per_sample > 16:
        raise Refusal(f"{clip.format.name} is deeper than 16 bits: convert it to float first")
    if clip.width * clip.height > MAX_PIXELS:
        raise Refusal(f"{clip.width}x{clip.height} is above the limit of 8192x8192 pixels")


def _read_timestamps(clip: vs.VideoNode) -> list[Fraction]:
    """Sum the frames' durations. Source filters leave it off a file's last frame."""
    durations: list[Fraction] = []
    for frame in clip.frames(close=True):
        duration = duration_of(frame) or (durations[-1] if durations else None)
        if duration is None:
            raise Refusal("the clip has no rate and no durations: give timestamps or use AssumeFPS")
        durations.append(duration)
    return list(accumulate(durations, initial=Fraction(0)))
