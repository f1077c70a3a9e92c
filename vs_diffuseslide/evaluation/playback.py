"""What single frames hide: whether detail pulses, and whether motion jolts, in slow motion."""

from dataclasses import dataclass
from statistics import fmean

import vapoursynth as vs
from torch import Tensor

from ..engine.settings import Settings
from ..errors import Refusal
from ..filters.api import interpolate
from ..ops.filters import blur
from .scores import luma, psnr
from .withheld import Method

FACTOR, PLAYED = 8, 7
"""Slow motion is made from this many of a clip's own frames."""


@dataclass(frozen=True)
class Playback:
    detail: list[float]
    """At each t between two source frames: the RMS of the finest detail, as a share of theirs."""
    smoothness: float
    """The mean PSNR of a frame against its two neighbours, brought along the motion."""
    roughest: float
    """The least of those."""
    first: int
    stretch: vs.VideoNode
    """Round the roughest frame, from source frame `first`, with the source beside it."""

    @property
    def figures(self) -> dict[str, object]:
        return {"detail": self.detail, "smoothness": self.smoothness, "roughest": self.roughest}


type Played = dict[str, dict[str, Playback]]
"""For each method and clip."""


def _detail(picture: Tensor) -> float:
    return float((picture - blur(picture)).square().mean().sqrt()) + 1e-6


def play(clip: vs.VideoNode, method: Method, start: int = 0) -> Playback:
    """`start` is the number of the clip's first frame."""
    if len(clip) < 3:
        raise Refusal("measuring playback needs at least 3 frames")
    pairs, clip = len(clip) - 1, clip.std.AssumeFPS(fpsnum=24)
    frames = list(method(clip, FACTOR)[: pairs * FACTOR + 1].frames())
    blank = clip.std.BlankClip(length=len(frames))
    made = blank.std.ModifyFrame(blank, lambda n, f: frames[n])
    details = [_detail(luma(frame)) for frame in frames]

    def share(n: int) -> float:
        first, t = n - n % FACTOR, n % FACTOR / FACTOR
        return details[n] / ((1 - t) * details[first] + t * details[first + FACTOR])

    # Even frames are predicted, so that a snap on to a source frame counts.
    odd = (
        made[1::2]
        .std.AssumeFPS(fpsnum=24)
        .std.RemoveFrameProps(["_SceneChangeNext", "_SceneChangePrev"])
    )
    predicted = interpolate(odd, 2, cuts="off", preset="fast", settings=Settings(curves=False))
    scores = {n: psnr(predicted.get_frame(n - 1), frames[n]) for n in range(2, len(frames) - 1, 2)}
    first = min(max(round(min(scores, key=scores.__getitem__) / FACTOR) - 1, 0), pairs - 2)
    held = vs.core.std.Interleave([clip] * FACTOR)[: len(made)]
    return Playback(
        [fmean(map(share, range(step, pairs * FACTOR, FACTOR))) for step in range(1, FACTOR)],
        fmean(scores.values()),
        min(scores.values()),
        start + first,
        vs.core.std.StackHorizontal([made, held])[first * FACTOR :][: 2 * FACTOR + 1],
    )


def playback_rows(played: Played) -> list[list[str]]:
    """The headings come first."""
    rows = [
        ["Method", "Clip", f"Detail at t = 1/{FACTOR}, 2/{FACTOR}, ...", "Smoothness", "Roughest"]
    ]
    for method, clips in played.items():
        for clip, found in clips.items():
            detail = " ".join(f"{share:.2f}" for share in found.detail)
            rows.append([method, clip, detail, f"{found.smoothness:.2f}", f"{found.roughest:.2f}"])
    return rows
