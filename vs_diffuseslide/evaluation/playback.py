"""Temporal metrics in slow motion: whether detail pulses, and whether motion jolts."""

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
"""The slow-motion factor, and the number of source frames that are slowed."""


@dataclass(frozen=True)
class Playback:
    detail: list[float]
    """At each t between two source frames: the RMS of the high-pass, as a fraction of theirs."""
    smoothness: float
    """The mean PSNR of a frame against a motion-compensated prediction from its neighbours."""
    roughest: float
    """The lowest of those PSNRs."""
    first: int
    stretch: vs.VideoNode
    """The frames around the roughest, from source frame `first`, with the source alongside."""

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
    slowed = blank.std.ModifyFrame(blank, lambda n, f: frames[n])
    details = [_detail(luma(frame)) for frame in frames]

    def share(n: int) -> float:
        first, t = n - n % FACTOR, n % FACTOR / FACTOR
        return details[n] / ((1 - t) * details[first] + t * details[first + FACTOR])

    # Predict the even frames, which include the source frames, so that a jump at one counts.
    odd = slowed[1::2].std.AssumeFPS(fpsnum=24)
    odd = odd.std.RemoveFrameProps(["_SceneChangeNext", "_SceneChangePrev"])
    predicted = interpolate(odd, 2, cuts="off", preset="fast", settings=Settings(curves=False))
    scores = {n: psnr(predicted.get_frame(n - 1), frames[n]) for n in range(2, len(frames) - 1, 2)}
    first = min(max(round(min(scores, key=scores.__getitem__) / FACTOR) - 1, 0), pairs - 2)
    held = vs.core.std.Interleave([clip] * FACTOR)[: len(slowed)]
    return Playback(
        [fmean(map(share, range(step, pairs * FACTOR, FACTOR))) for step in range(1, FACTOR)],
        fmean(scores.values()),
        min(scores.values()),
        start + first,
        vs.core.std.StackHorizontal([slowed, held])[first * FACTOR :][: 2 * FACTOR + 1],
    )


def playback_rows(played: Played) -> list[list[str]]:
    """The headings come first."""
    details = f"Detail at t = 1/{FACTOR}, 2/{FACTOR}, ..."
    rows = [["Method", "Clip", details, "Smoothness", "Roughest"]]
    for method, clips in played.items():
        for clip, found in clips.items():
            detail = " ".join(f"{share:.2f}" for share in found.detail)
            rows.append([method, clip, detail, f"{found.smoothness:.2f}", f"{found.roughest:.2f}"])
    return rows
