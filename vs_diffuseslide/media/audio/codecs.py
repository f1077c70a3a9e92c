"""Which audio codecs are stream-copied into each container, and how the rest are encoded."""

__lazy_modules__ = ["av", "vs_diffuseslide.media.audio.index"]

from dataclasses import dataclass
from typing import Any

import av

from ...errors import Refusal
from .index import AudioIndex

_PCM = [f"pcm_{kind}{end}" for kind in ("s16", "s24", "s32", "f32") for end in ("le", "be")]
_DELIVERY = ("aac", "mp3")
COPIED = {
    ".mp4": _DELIVERY,
    ".m4v": _DELIVERY,
    ".mov": ("aac", "alac", *_PCM),
    ".webm": ("opus", "vorbis"),
    ".mkv": (
        "aac", "ac3", "alac", "dts", "eac3", "flac", "mlp", "mp2", "mp3", "opus", "truehd", "tta",
        "vorbis", "wavpack", "pcm_u8", "pcm_f64le", *_PCM[:-1],
    ),
}  # fmt: skip
"""Codecs that each container's usual players and editors support."""
ENCODERS = {
    "aac": "aac",
    "ac3": "ac3",
    "alac": "alac",
    "flac": "flac",
    "opus": "libopus",
    "pcm": "pcm_s24le",
}
AUDIO_CODECS = (*ENCODERS, "copy")
_DEFAULTS = {".mp4": "aac", ".m4v": "aac", ".mov": "pcm", ".mkv": "flac", ".webm": "opus"}
_LAYOUTS = {
    "aac": ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "7.1"),
    "alac": ("mono", "stereo", "3.0", "5.0", "5.1"),
    "ac3": ("mono", "stereo", "3.0", "5.0", "5.1"),
    "opus": ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"),
}
"""Channel layouts that every decoder of the codec supports."""


@dataclass(frozen=True)
class AudioFormat:
    encoder: str
    rate: int
    layout: str

    def configure(self, context: Any) -> None:
        if self.encoder in ("aac", "ac3", "libopus"):
            limit = 640_000 if self.encoder == "ac3" else 2**30
            context.bit_rate = min(128_000 * context.layout.nb_channels, limit)
        if self.encoder in ("flac", "alac"):
            context.format = "s32" if self.encoder == "flac" else "s32p"


def audio_format(suffix: str, requested: str | None, codec: str, index: AudioIndex) -> AudioFormat:
    """Keep the track's highest sample rate and all its channels, as far as the codec allows."""
    layout = max((av.AudioLayout(name) for _, name in index.formats), key=lambda x: x.nb_channels)
    count, rate = layout.nb_channels, max(rate for rate, _ in index.formats)
    name = requested if requested in ENCODERS else _DEFAULTS[suffix]
    floating = codec.startswith("pcm_f")
    if name == "flac" != requested and (count > 8 or floating):
        name = "pcm"
    encoder = "pcm_f32le" if name == "pcm" and floating else ENCODERS[name]
    if rate not in (av.Codec(encoder, "w").audio_rates or [rate]) or name == "opus":
        rate = 48_000
    if name in _LAYOUTS and (count > 8 or index.discrete):
        raise Refusal(
            f"has {count} separate channels, and {name} cannot keep them all whole: "
            "write a .mov or .mkv file, or give --audio-codec pcm or --drop-track"
        )
    # No encoder accepts an unordered layout, so use the default one for that many channels.
    if "channels" in layout.name and "(" not in layout.name and count <= 8:
        layout = av.AudioLayout(f"{count}c")

    def speakers(layout: Any) -> set[str]:
        return {channel.name.replace("S", "B") for channel in layout.channels}

    standard = [av.AudioLayout(each) for each in _LAYOUTS.get(name, ())]
    fitting = (x for x in standard if x.nb_channels >= count and speakers(layout) <= speakers(x))
    if standard:
        layout = next(fitting, standard[-1]) if count > 2 else standard[count - 1]
    return AudioFormat(encoder, rate, layout.name)
