"""Chooses the video encoder and pixel format, to suit what the container is used for."""

__lazy_modules__ = ["av"]

from dataclasses import dataclass, field

import av

from ...errors import Refusal, require_choice
from ..pixels import PixelFormat


@dataclass(frozen=True)
class Codec:
    encoder: str
    options: dict[str, str] = field(default_factory=dict)
    """Defaults, chosen to be visually lossless."""
    quality: str | None = None
    """The encoder option that `--quality` sets."""
    quality_scale: int = 1
    """Units of that option for each unit of `--quality`."""
    rate_control: tuple[str, ...] = ()
    """Other constant-quality options, which would make the encoder ignore a bit rate."""
    formats: tuple[str, ...] = ()
    """The planar formats to use, if they are not simply those that the encoder lists."""
    packing: dict[str, str] = field(default_factory=dict)
    """For a planar format, the packed or semi-planar pix_fmt that the encoder takes instead."""
    odd: bool = True
    """Whether odd widths and heights are allowed with subsampled chroma."""
    hardware: str = ""
    only_bt709: bool = False
    """Whether its frame header always says BT.709, which decoders believe over the file's tags."""

    def options_with(self, quality: float | None, given: dict[str, str]) -> dict[str, str]:
        """The default options, minus those that would override rate control set in `given`."""
        options = dict(self.options)
        if given.keys() & {"b", "qp", "cq", "rc"} - {self.quality}:
            for name in filter(None, (self.quality, *self.rate_control)):
                del options[name]
        if quality is not None and self.quality:
            # A constant QP is a whole number.
            scaled = round(quality * self.quality_scale) if self.quality == "qp" else quality
            options[self.quality] = f"{scaled:g}"
        return options


_P010 = {"yuv420p10le": "p010le"}


def _nvenc(name: str, *formats: str) -> Codec:
    """A constant QP, since its constant-quality mode caps the bit rate. AV1's QP runs to 255."""
    scale = 5 if name == "av1" else 1
    options = {"preset": "p6", "rc": "constqp", "qp": str(16 * scale)}
    return Codec(
        f"{name}_nvenc", options, "qp", scale, ("rc",), formats, _P010, False, "an NVIDIA card"
    )


def _qsv(name: str, *formats: str) -> Codec:
    quality, packing, needs = "global_quality", {"yuv420p": "nv12", **_P010}, "Intel's Quick Sync"
    return Codec(f"{name}_qsv", {quality: "16"}, quality, 1, (), formats, packing, False, needs)


def _videotoolbox(name: str, *formats: str) -> Codec:
    """VideoToolbox quality runs up to 100, and is scaled by FF_QP2LAMBDA (118)."""
    options = {"flags": "+qscale", "global_quality": str(75 * 118)}
    needs = "a Mac with Apple silicon"
    return Codec(
        f"{name}_videotoolbox", options, None, 1, tuple(options), formats, _P010, False, needs
    )


def _dnxhr(profile: str, pix_fmt: str) -> Codec:
    return Codec("dnxhd", {"profile": f"dnxhr_{profile}"}, formats=(pix_fmt,), only_bt709=True)


def _images(encoder: str, end: str) -> Codec:
    deep = {"gbrp16le": f"rgb48{end}", "gbrap16le": f"rgba64{end}", "gray16le": f"gray16{end}"}
    packing = {"gbrp": "rgb24", "gbrap": "rgba", "gray": "gray", **deep}
    return Codec(encoder, formats=tuple(packing), packing=packing)


_422, _444, _ALPHA = "yuv422p10le", "yuv444p10le", "yuva444p10le"
_YUV = [f"yuv{s}p{depth}" for s in (420, 422, 444) for depth in ("", "10le", "12le", "16le")]
_DPX = _images("dpx", "be").packing
_FFV1_RGB = {"gbrp": "bgr0", "gbrap": "bgra"}
CODECS = {
    "h264": Codec("libx264", {"crf": "14", "preset": "superfast"}, "crf", odd=False),
    "hevc": Codec(
        "libx265",
        {"crf": "14", "preset": "fast", "x265-params": "log-level=none"},
        "crf",
        odd=False,
    ),
    "av1": Codec("libsvtav1", {"crf": "18", "preset": "8"}, "crf"),
    "vp9": Codec(
        "libvpx-vp9",
        {"crf": "15", "b": "0", "cpu-used": "4", "row-mt": "1"},
        "crf",
        formats=("yuv420p", "yuv422p", "yuv440p", "yuv444p", "yuva420p"),
    ),
    "ffv1": Codec("ffv1", {"level": "3"}, packing=_FFV1_RGB),
    "h264-nvenc": _nvenc("h264", "yuv420p", "yuv444p"),
    "hevc-nvenc": _nvenc("hevc", "yuv420p", "yuv420p10le", "yuv444p"),
    "av1-nvenc": _nvenc("av1", "yuv420p", "yuv420p10le"),
    "h264-qsv": _qsv("h264", "yuv420p"),
    "hevc-qsv": _qsv("hevc", "yuv420p", "yuv420p10le"),
    "av1-qsv": _qsv("av1", "yuv420p", "yuv420p10le"),
    "h264-videotoolbox": _videotoolbox("h264", "yuv420p"),
    "hevc-videotoolbox": _videotoolbox("hevc", "yuv420p", "yuv420p10le"),
    "prores-proxy": Codec("prores_ks", {"profile": "proxy"}, formats=(_422,)),
    "prores-lt": Codec("prores_ks", {"profile": "lt"}, formats=(_422,)),
    "prores-422": Codec("prores_ks", {"profile": "standard"}, formats=(_422,)),
    "prores-hq": Codec("prores_ks", {"profile": "hq"}, formats=(_422,)),
    "prores-4444": Codec("prores_ks", {"profile": "4444"}, formats=(_444, _ALPHA)),
    "prores-4444xq": Codec("prores_ks", {"profile": "4444xq"}, formats=(_444, _ALPHA)),
    "dnxhr-lb": _dnxhr("lb", "yuv422p"),
    "dnxhr-sq": _dnxhr("sq", "yuv422p"),
    "dnxhr-hq": _dnxhr("hq", "yuv422p"),
    "dnxhr-hqx": _dnxhr("hqx", _422),
    "dnxhr-444": _dnxhr("444", _444),
    "png": _images("png", "be"),
    "tiff": _images("tiff", "le"),
    "dpx": Codec("dpx", formats=(*_DPX, "gbrp10le", "gbrp12le"), packing=_DPX),
    "exr": Codec("exr", {"compression": "zip16", "format": "half"}),
    # Segments are lossless, since the palette is chosen from all of them.
    "gif": Codec("ffv1", formats=tuple(_FFV1_RGB), packing=_FFV1_RGB),
    "y4m": Codec("rawvideo", formats=(*_YUV, "gray")),
}
_FAMILIES = {
    "prores": ("prores-hq", "prores-4444"),
    "dnxhr": ("dnxhr-hq", "dnxhr-hqx", "dnxhr-444"),
}
"""Aliases that select the first of their profiles that can hold the source."""
NAMES = (*_FAMILIES, *CODECS)

_MPEG = tuple(name for name in CODECS if name.startswith(("h264", "hevc")))
_AV1 = tuple(name for name in CODECS if name.startswith("av1"))
MASTERING = tuple(name for name in NAMES if name.startswith(tuple(_FAMILIES)))
"""Codecs for editing programs, which expect PCM audio with them."""
STDOUT, MXF, GIF = "-", ".mxf", ".gif"
CONTAINERS = {
    ".mp4": (*_MPEG, *_AV1, "vp9", "ffv1"),
    ".m4v": ("h264", "hevc"),
    ".mov": (*_MPEG, *MASTERING, "png"),
    ".mkv": (*_MPEG, *_AV1, "vp9", "ffv1", *(n for n in MASTERING if "prores" in n)),
    MXF: MASTERING,
    ".webm": ("vp9", *_AV1),
    GIF: ("gif",),
    ".png": ("png",),
    ".tif": ("tiff",),
    ".tiff": ("tiff",),
    ".dpx": ("dpx",),
    ".exr": ("exr",),
    STDOUT: ("y4m",),
}
IMAGES = (".png", ".tif", ".tiff", ".dpx", ".exr")
PICTURES = (*IMAGES, GIF)
"""These have no other tracks and no display matrix."""
_DELIVERY = (".mp4", ".m4v", ".webm")
_PROFILES = {"standard": "422", "xq": "4444xq"}
DNXHR_MINIMUM = (256, 120)
SOUNDS = ("stretch", "varispeed")


@dataclass(frozen=True)
class EncoderOptions:
    """What the user asks of the encoder."""

    codec: str | None = None
    pix_fmt: str | None = None
    quality: float | None = None
    encoder_options: dict[str, str] | None = None


@dataclass(frozen=True)
class TrackOptions:
    """What the user asks of the other tracks."""

    no_sound: bool = False
    drop_track: tuple[int, ...] | list[int] = ()
    audio_codec: str | None = None
    sound: str = "stretch"


@dataclass(frozen=True)
class SourceTraits:
    """The source's properties that decide the codec and pixel format."""

    pixels: PixelFormat
    codec: str = ""
    """FFmpeg's name for the source codec."""
    profile: str = ""
    hdr: bool = False
    anamorphic: bool = False
    odd: bool = False
    fits_dnxhr: bool = True
    """It has a minimum frame size, and FFmpeg's encoder cannot signal BT.2020."""


def check_request(suffix: str, codec: str | None) -> None:
    require_choice("the output's extension", suffix, CONTAINERS)
    if codec is not None:
        require_choice(f"codec for a {suffix} file", codec, CONTAINERS[suffix])


def keeps_sar(suffix: str, codec: str) -> bool:
    """PyAV cannot write Matroska's aspect ratio, so there the SAR must be in the bitstream."""
    return suffix not in (".mkv", ".webm") or codec in _MPEG


def choose(suffix: str, options: EncoderOptions, source: SourceTraits) -> tuple[str, PixelFormat]:
    """The first candidate codec with the least loss, and its pixel format."""
    preferred = [options.codec] if options.codec else _preferred_codecs(suffix, source)
    names = [name for choice in preferred for name in _FAMILIES.get(choice, [choice])]
    if pix_fmt := options.pix_fmt or (options.encoder_options or {}).get("pix_fmt"):
        fallbacks = [] if options.codec else [n for n in CONTAINERS[suffix] if n in CODECS]
        return _codec_for_pix_fmt(pix_fmt, names + fallbacks)
    wanted, delivery = source.pixels, suffix in _DELIVERY and options.codec != "ffv1"
    if delivery:
        deep = source.hdr or (wanted.bits > 8 and not (options.codec or "h264").startswith("h264"))
        wanted = PixelFormat("yuv", 10 if deep else 8, (1, 1), wanted.alpha and suffix == ".webm")

    def nearest(name: str) -> tuple[str, PixelFormat]:
        formats = _formats(name)
        if source.odd and not (delivery or CODECS[name].odd):
            formats = [fmt for fmt in formats if not any(fmt.subsampling)] or formats
        # Few programs read RGB in a codec that was made for YUV.
        return name, wanted.nearest([x for x in formats if x.family != "rgb" or name != "hevc"])

    return min(map(nearest, names), key=lambda choice: wanted.loss_in(choice[1]))


def _codec_for_pix_fmt(pix_fmt: str, names: list[str]) -> tuple[str, PixelFormat]:
    if "yuvj" in pix_fmt:
        raise Refusal(f"--pix-fmt does not set the range: give {pix_fmt.replace('yuvj', 'yuv')}")
    try:
        pixels = PixelFormat.of(pix_fmt)
    except ValueError:
        raise Refusal(
            f"--pix-fmt must be one of FFmpeg's, such as yuv422p10le, not {pix_fmt!r}"
        ) from None
    for name in names:
        if (name == names[0] or not CODECS[name].hardware) and pixels in _formats(name):
            return name, pixels
    supported = ", ".join(fmt.name for fmt in _formats(names[0]))
    raise Refusal(f"{names[0]} cannot hold --pix-fmt {pix_fmt}: it holds {supported}")


def _preferred_codecs(suffix: str, source: SourceTraits) -> list[str]:
    """.mp4 is for players, .mov and .mxf for editing programs, and .mkv for keeping everything."""
    pixels, kept = source.pixels, CONTAINERS[suffix]
    if suffix in _DELIVERY:
        return ["vp9", "av1"] if suffix == ".webm" else ["hevc" if source.hdr else "h264"]
    if suffix not in (".mov", ".mkv", MXF):
        return list(kept)
    profile = source.profile.lower().removeprefix("dnxhr ")
    family = {"dnxhd": "dnxhr", "qtrle": "png"}.get(source.codec, source.codec)
    own = f"{family}-{_PROFILES.get(profile, profile)}"
    if suffix == MXF:
        dnxhr = own if family == "dnxhr" and own in kept else "dnxhr"
        return [dnxhr] * source.fits_dnxhr + ["prores"]
    if suffix == ".mov" and family in ("prores", "dnxhr", "png"):
        return [own if own in kept else family]
    players = ["hevc"] * (pixels.bits > 8) + ["h264", "hevc"]
    if suffix == ".mov":
        plain = pixels in [PixelFormat("yuv", bits, (1, 1)) for bits in (8, 10)] and not source.odd
        return players if plain and family != "cfhd" else ["prores"]
    lossless = family == "ffv1" or pixels.alpha or pixels.family == "rgb" or pixels.bits > 12
    preferred = ["prores"] * (family == "prores") + ["ffv1"] * lossless + [*players, "ffv1"]
    if source.anamorphic:
        preferred.sort(key=lambda name: not keeps_sar(suffix, name))
    return preferred


def _formats(name: str) -> list[PixelFormat]:
    codec = CODECS[name]
    if codec.encoder not in av.codecs_available:
        needs = codec.hardware or "another build of PyAV"
        raise Refusal(f"{name} needs {needs}: choose another --codec")
    listed = [fmt.name for fmt in av.Codec(codec.encoder, "w").video_formats or ()]
    # x264 and x265 list formats with alpha that few programs could read back.
    usable = [fmt for fmt in listed if name == "ffv1" or not fmt.startswith("yuva")]
    names = codec.formats or [*usable, *codec.packing]
    return [pixels for fmt in names if (pixels := PixelFormat.of(fmt)).name == fmt]
