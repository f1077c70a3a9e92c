"""Which sound each container keeps as it is, and what the rest becomes."""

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
"""What the programs that open each container can play."""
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
"""Those that every decoder knows."""


@dataclass(frozen=True)
class SoundFormat:
    encoder: str
    rate: int
    layout: str

    def configure(self, context: Any) -> None:
        if self.encoder in ("aac", "ac3", "libopus"):
            most = 640_000 if self.encoder == "ac3" else 2**30
            context.bit_rate = min(128_000 * context.layout.nb_channels, most)
        if self.encoder in ("flac", "alac"):
            context.format = "s32" if self.encoder == "flac" else "s32p"


def sound_format(suffix: str, asked: str | None, codec: str, log: AudioIndex) -> SoundFormat:
    """It holds the track's highest rate and all its channels, as far as the codec can."""
    layout = max((av.AudioLayout(name) for _, name in log.forms), key=lambda x: x.nb_channels)
    count, rate = layout.nb_channels, max(rate for rate, _ in log.forms)
    name = asked if asked in ENCODERS else _DEFAULTS[suffix]
    floating = codec.startswith("pcm_f")
    if name == "flac" != asked and (count > 8 or floating):
        name = "pcm"
    encoder = "pcm_f32le" if name == "pcm" and floating else ENCODERS[name]
    if rate not in (av.Codec(encoder, "w").audio_rates or [rate]) or name == "opus":
        rate = 48_000
    if name in _LAYOUTS and (count > 8 or log.discrete):
        raise Refusal(
            f"has {count} separate channels, and {name} cannot keep them all whole: "
            "write a .mov or .mkv file, or give --audio-codec pcm or --drop-track"
        )
    # No encoder takes a bare count of channels.
    if "channels" in layout.name and "(" not in layout.name and count <= 8:
        layout = av.AudioLayout(f"{count}c")

    def speakers(layout: Any) -> set[str]:
        return {channel.name.replace("S", "B") for channel in layout.channels}

    usual = [av.AudioLayout(each) for each in _LAYOUTS.get(name, ())]
    roomy = (x for x in usual if x.nb_channels >= count and speakers(layout) <= speakers(x))
    if usual:
        layout = next(roomy, usual[-1]) if count > 2 else usual[count - 1]
    return SoundFormat(encoder, rate, layout.name)
