"""Indexes an audio track's packets in one pass, and works out their true timestamps."""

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

from ..read.timestamps import SpliceOffsets

SLACK = 0.015
"""In seconds. A smaller timestamp error is container rounding or jitter, not a gap or overlap."""


@dataclass(frozen=True)
class SamplePlacement:
    """Times are in seconds, on the same clock as the video's timestamps."""

    starts: NDArray[np.float64]
    """Each packet's start. For an audible packet, the time of its first audible sample."""
    lengths: NDArray[np.float64]
    """Each packet's audible duration: 0 if the decoder discards or rejects it."""
    priming_starts: NDArray[np.float64]
    """Starts for a stream copy of the leading packets, which hold the encoder delay."""
    defect: str | None
    """Why the packets cannot simply be played back to back, or None if they can."""

    @property
    def audible_packets(self) -> range:
        """The range from the first audible packet to the last."""
        found = np.flatnonzero(self.lengths)
        return range(int(found[0]), int(found[-1]) + 1)

    @property
    def start(self) -> float:
        return float(self.starts[self.audible_packets.start])

    @property
    def end(self) -> float:
        return float((self.starts + self.lengths)[self.lengths > 0].max())


class AudioIndex:
    def __init__(self) -> None:
        self._pts, self._times, self._lengths = array("d"), array("d"), array("d")
        self._damaged: list[int] = []
        self.formats: dict[tuple[int, str], None] = {}
        """Each (sample rate, channel layout) that occurs, as an ordered set."""
        self.channels = 0
        self._lfe_energy = np.zeros(2)
        """For an unordered layout: the energy of the fourth channel, and of its derivative."""

    def add(self, packet: Any) -> None:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames = []
            self._damaged.append(len(self._pts))
        self._pts.append(nan if packet.pts is None else float(packet.pts * packet.time_base))
        self._times.append(nan if not frames or frames[0].time is None else frames[0].time)
        self._lengths.append(sum(frame.samples / frame.sample_rate for frame in frames))
        self.formats |= {(frame.sample_rate, frame.layout.name): None for frame in frames}
        for frame in frames:
            self.channels = max(self.channels, count := frame.layout.nb_channels)
            if count > 5 and frame.layout.name.endswith("channels"):
                samples = frame.to_ndarray()
                fourth = samples[3] if frame.format.is_planar else samples[0, 3::count]
                fourth = fourth.astype(float)
                slope = np.diff(fourth) * frame.sample_rate
                self._lfe_energy += fourth @ fourth, slope @ slope

    @property
    def discrete(self) -> bool:
        """Whether the layout is unordered and channel 4 is no LFE: RMS frequency over 200 Hz."""
        return bool(self._lfe_energy[1] > self._lfe_energy[0] * (2 * np.pi * 200) ** 2)

    def placement(self, splices: Sequence[Fraction], video_start: float) -> SamplePlacement:
        """Needs an audible packet. A track without timestamps starts at `video_start`."""
        lengths = np.array(self._lengths)
        audible, played = np.flatnonzero(lengths), np.cumsum(lengths) - lengths
        # An offset is a packet's timestamp minus the duration of all the audio before it.
        stated = (self._times[k] - played[k] for k in audible if not isnan(self._times[k]))
        unsplice, offsets = SpliceOffsets(splices), [next(stated, video_start)]
        for k in audible:
            time = self._times[k]
            last = offsets[-1]
            offsets.append(last if isnan(time) else unsplice(time, played[k] + last) - played[k])
        # A median filter removes jitter, and keeps the steps that gaps and overlaps make.
        smoothed = np.median(sliding_window_view(np.pad(offsets[1:], 4, "edge"), 9), 1)
        first, damaged = audible[0], [k for k in self._damaged if audible[0] < k < audible[-1]]
        shifted = audible[np.abs(smoothed - smoothed[0]) > SLACK]
        offset = np.interp(range(len(played)), audible, smoothed) if len(shifted) else smoothed[0]
        starts = played + offset
        defect, elapsed = None, starts - video_start
        if damaged:
            defect = f"it is damaged at {elapsed[damaged[0]]:.2f} s, and is silent there"
        elif len(shifted):
            defect = f"it has a gap or an overlap, first at {elapsed[shifted[0]]:.2f} s"
        elif len(self.formats) > 1:
            defect = "its channels or its sample rate change part way"
        elif len(audible) <= audible[-1] - first:
            defect = "an edit list hides parts of it"
        priming_starts = np.array(self._pts[: first + 1])
        priming_starts[[k for k in self._damaged if k < first]] = nan
        priming_starts[first] = np.fmin(priming_starts[first], starts[first])
        return SamplePlacement(starts, lengths, priming_starts, defect)
