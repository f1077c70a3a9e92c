"""Telling interlaced video and telecined film from progressive frames, and undoing them."""

from fractions import Fraction
from itertools import pairwise
from statistics import median

import numpy as np
import vapoursynth as vs

from .decoder import Filters

_FIELD = Fraction(1001, 60000)
_ENOUGH, _MOST = 60, 1500
"""How many moving frames decide whether there is pulldown, and how far to look for them."""


def scan_of(clip: vs.VideoNode, times: list[Fraction]) -> str:
    """Pulldown is found in the picture, because files flag it either way."""
    if abs(clip.num_frames / times[-1] - 30) < 0.1 and _repeats_fields(clip):
        return "telecine"
    flagged = any(clip.get_frame(n).props.get("_FieldBased") for n in (0, clip.num_frames // 2))
    return "interlaced" if flagged else "progressive"


def undo(scan: str, times: list[Fraction], bottom_first: bool) -> tuple[Filters, list[Fraction]]:
    """The filters that make such frames progressive, and the times of those that come out."""
    order = "bff" if bottom_first else "tff"
    if scan == "interlaced":
        fields = [time for a, b in pairwise(times) for time in (a, (a + b) / 2)]
        return [("bwdif", f"mode=send_field:parity={order}:deint=all")], [*fields, times[-1]]
    frames = len(times) - 1
    step = times[-1] / frames * 5 / 4
    filters = [("fieldmatch", f"order={order}:mode=pcn"), ("decimate", "cycle=5")]
    return filters, [n * step for n in range(frames - frames // 5 + 1)]


def even_out_flagged_pulldown(times: list[Fraction]) -> list[Fraction]:
    """On a DVD, film's frames are whole, but are timed to last two fields and three in turn."""
    fields = [round((b - a) / _FIELD) for a, b in pairwise(times[:-1])]
    if len(fields) > 8 and all({a, b} == {2, 3} for a, b in pairwise(fields)):
        return [n * _FIELD * 5 / 2 for n in range(len(times))]
    return times


def _repeats_fields(clip: vs.VideoNode) -> bool:
    """In 3:2 pulldown, one frame in five repeats its top field alone, and another its bottom."""
    phases: list[list[float]] = [[] for _ in range(5)]
    lumas = (np.asarray(frame[0])[:, ::4].astype(np.float32) for frame in clip[:_MOST].frames(1, 1))
    for n, (before, luma) in enumerate(pairwise(lumas)):
        change = np.abs(luma - before)
        top, bottom = change[::2].mean(), change[1::2].mean()
        if top + bottom > 0.004 * luma.max():
            phases[n % 5].append(float(top / (top + bottom)))
        if sum(map(len, phases)) >= _ENOUGH:
            break
    shares = [median(phase) for phase in phases if len(phase) >= 2]
    return len(shares) == 5 and min(shares) < 0.3 and max(shares) > 0.7
