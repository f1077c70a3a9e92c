"""What one pass over a sound track notes of each packet, and where that puts its samples."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isnan, nan
from typing import Any

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..read.timestamps import Spliced

SLACK = 0.015
"""In seconds. A smaller slip is a container's rounding or jitter, and not a gap or an overlap."""


@dataclass(frozen=True)
class SamplePlacement:
    """Times are seconds on the picture's clock."""

    starts: NDArray[np.float64]
    """Each packet's. Those that are heard start with their first sample that is."""
    lengths: NDArray[np.float64]
    """Of what is heard of each."""
    lead: NDArray[np.float64]
    """The starts that a copy needs for the first packets, which hold the encoder's delay."""
    flaw: str | None
    """Why its samples, played one after another, would not all be in their places."""

    @property
    def heard(self) -> range:
        """From the first packet that is to the last."""
        found = np.flatnonzero(self.lengths)
        return range(int(found[0]), int(found[-1]) + 1)

    @property
    def start(self) -> float:
        return float(self.starts[self.heard.start])

    @property
    def end(self) -> float:
        return float((self.starts + self.lengths)[self.lengths > 0].max())


class AudioIndex:
    def __init__(self) -> None:
        self._stamps, self._times, self._lengths = array("d"), array("d"), array("d")
        self._damaged: list[int] = []
        self.forms: dict[tuple[int, str], None] = {}
        """Each sample rate and layout that it has."""
        self.channels = 0
        self._fourth = np.zeros(2)
        """If its channels have no names: the fourth's energy, and that of its slope."""

    def add(self, packet: Any) -> None:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames = []
            self._damaged.append(len(self._stamps))
        self._stamps.append(nan if packet.pts is None else float(packet.pts * packet.time_base))
        self._times.append(nan if not frames or frames[0].time is None else frames[0].time)
        self._lengths.append(sum(frame.samples / frame.sample_rate for frame in frames))
        self.forms |= {(frame.sample_rate, frame.layout.name): None for frame in frames}
        for frame in frames:
            self.channels = max(self.channels, count := frame.layout.nb_channels)
            if count > 5 and frame.layout.name.endswith("channels"):
                samples = frame.to_ndarray()
                fourth = (samples[3] if frame.format.is_planar else samples[0, 3::count]).astype(
                    float
                )
                slope = np.diff(fourth) * frame.sample_rate
                self._fourth += fourth @ fourth, slope @ slope

    @property
    def discrete(self) -> bool:
        """Whether its channels have no names, and the fourth is too shrill to be 5.1's LFE."""
        return bool(self._fourth[1] > self._fourth[0] * (2 * np.pi * 200) ** 2)

    def placed(self, splices: Sequence[Fraction], picture: float) -> SamplePlacement:
        """It must have some sound. A track without times starts with the `picture`."""
        lengths = np.array(self._lengths)
        heard, played = np.flatnonzero(lengths), np.cumsum(lengths) - lengths
        # A slip is how much later a packet is stamped than playing straight on would have it.
        stated = (self._times[k] - played[k] for k in heard if not isnan(self._times[k]))
        spliced, slips = Spliced(splices), [next(stated, picture)]
        for k in heard:
            time = self._times[k]
            slips.append(
                slips[-1] if isnan(time) else spliced(time, played[k] + slips[-1]) - played[k]
            )
        # Gaps and overlaps last, and jitter does not.
        steady = np.median(sliding_window_view(np.pad(slips[1:], 4, "edge"), 9), 1)
        first, damaged = heard[0], [k for k in self._damaged if heard[0] < k < heard[-1]]
        slipped = heard[np.abs(steady - steady[0]) > SLACK]
        starts = played + (
            np.interp(range(len(played)), heard, steady) if len(slipped) else steady[0]
        )
        flaw = None
        if damaged:
            flaw = f"it is damaged at {starts[damaged[0]] - picture:.2f} s, and is silent there"
        elif len(slipped):
            flaw = f"it has a gap or an overlap, first at {starts[slipped[0]] - picture:.2f} s"
        elif len(self.forms) > 1:
            flaw = "its channels or its sample rate change part way"
        elif len(heard) <= heard[-1] - first:
            flaw = "an edit list hides parts of it"
        lead = np.array(self._stamps[: first + 1])
        lead[[k for k in self._damaged if k < first]] = nan
        lead[first] = np.fmin(lead[first], starts[first])
        return SamplePlacement(starts, lengths, lead, flaw)
