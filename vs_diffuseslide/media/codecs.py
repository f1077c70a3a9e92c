"""Which encoder and pixel format a video gets: one that holds everything the source has."""

from dataclasses import dataclass, field

from ..errors import Refusal, require_choice
from .pixels import Pixels


@dataclass(frozen=True)
class Codec:
    encoder: str
    options: dict[str, str] = field(default_factory=dict)
    """Set to be visually lossless."""
    quality: str | None = None
    """The option that sets it."""
    formats: tuple[str, ...] = ()
    """The planar formats to use, if they are not simply those that the encoder lists."""
    packing: dict[str, str] = field(default_factory=dict)
    """What the encoder takes in place of each."""
    odd: bool = True
    """Whether subsampled pictures may have odd sides."""


def _nvenc(name: str, *formats: str) -> Codec:
    options = {"preset": "p6", "rc": "vbr", "cq": "16", "b": "0"}
    return Codec(f"{name}_nvenc", options, "cq", formats, {"yuv420p10le": "p010le"}, odd=False)


def _images(encoder: str, end: str) -> Codec:
    deep = {"gbrp16le": f"rgb48{end}", "gbrap16le": f"rgba64{end}", "gray16le": f"gray16{end}"}
    packing = {"gbrp": "rgb24", "gbrap": "rgba", "gray": "gray", **deep}
    return Codec(encoder, formats=tuple(packing), packing=packing)


_422, _444, _ALPHA = "yuv422p10le", "yuv444p10le", "yuva444p10le"
_YUV = [f"yuv{s}p{depth}" for s in (420, 422, 444) for depth in ("", "10le", "12le", "16le")]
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
        ("yuv420p", "yuv422p", "yuv440p", "yuv444p", "yuva420p"),
    ),
    "ffv1": Codec("ffv1", {"level": "3"}, packing={"gbrp": "bgr0", "gbrap": "bgra"}),
    "h264-nvenc": _nvenc("h264", "yuv420p", "yuv444p"),
    "hevc-nvenc": _nvenc("hevc", "yuv420p", "yuv420p10le", "yuv444p"),
    "av1-nvenc": _nvenc("av1", "yuv420p", "yuv420p10le"),
    "prores-proxy": Codec("prores_ks", {"profile": "proxy"}, formats=(_422,)),
    "prores-lt": Codec("prores_ks", {"profile": "lt"}, formats=(_422,)),
    "prores-422": Codec("prores_ks", {"profile": "standard"}, formats=(_422,)),
    "prores-hq": Codec("prores_ks", {"profile": "hq"}, formats=(_422,)),
    "prores-4444": Codec("prores_ks", {"profile": "4444"}, formats=(_444, _ALPHA)),
    "dnxhr-lb": Codec("dnxhd", {"profile": "dnxhr_lb"}, formats=("yuv422p",)),
    "dnxhr-sq": Codec("dnxhd", {"profile": "dnxhr_sq"}, formats=("yuv422p",)),
    "dnxhr-hq": Codec("dnxhd", {"profile": "dnxhr_hq"}, formats=("yuv422p",)),
    "dnxhr-hqx": Codec("dnxhd", {"profile": "dnxhr_hqx"}, formats=(_422,)),
    "dnxhr-444": Codec("dnxhd", {"profile": "dnxhr_444"}, formats=(_444,)),
    "png": _images("png", "be"),
    "tiff": _images("tiff", "le"),
    "y4m": Codec("rawvideo", formats=(*_YUV, "gray")),
}
_FAMILIES = {
    "prores": ("prores-hq", "prores-4444"),
    "dnxhr": ("dnxhr-hq", "dnxhr-hqx", "dnxhr-444"),
}
"""Names that choose the first of their profiles to hold the source."""
NAMES = (*_FAMILIES, *CODECS)

_MPEG = ("h264", "hevc", "h264-nvenc", "hevc-nvenc")
_AV1 = ("av1", "av1-nvenc")
MASTERING = tuple(name for name in NAMES if name.startswith(tuple(_FAMILIES)))
"""Codecs for editing programs, which expect PCM sound with them."""
STDOUT = "-"
CONTAINERS = {
    ".mp4": (*_MPEG, *_AV1, "vp9", "ffv1"),
    ".m4v": ("h264",),
    ".mov": (*_MPEG, *MASTERING, "png"),
    ".mkv": (*_MPEG, *_AV1, "vp9", "ffv1", *(n for n in MASTERING if "prores" in n)),
    ".webm": ("vp9", *_AV1),
    ".png": ("png",),
    ".tif": ("tiff",),
    ".tiff": ("tiff",),
    STDOUT: ("y4m",),
}
_LAST_RESORTS = {".webm": ("vp9", "av1"), ".mkv": ("ffv1",), ".mov": ("png",)}
IMAGES = (".png", ".tif", ".tiff")


@dataclass(frozen=True)
class Request:
    """What the user asks of the encoder."""

    codec: str | None = None
    quality: float | None = None
    encoder_options: dict[str, str] | None = None


@dataclass(frozen=True)
class Traits:
    """What an encoder has to hold."""

    pixels: Pixels
    codec: str = ""
    """FFmpeg's name for the source's own."""
    anamorphic: bool = False
    odd: bool = False


def check_request(suffix: str, codec: str | None) -> None:
    require_choice("the output's extension", suffix, CONTAINERS)
    if codec is not None:
        require_choice(f"codec for a {suffix} file", codec, CONTAINERS[suffix])


def keeps_pixel_shape(suffix: str, codec: str) -> bool:
    """PyAV cannot write Matroska's own field for it, so there it must be in the bitstream."""
    return suffix not in (".mkv", ".webm") or codec in _MPEG


def choose(suffix: str, asked: str | None, source: Traits) -> tuple[str, Pixels]:
    """The codec's name, and the least roomy of its formats that loses nothing of the source.

    Only ProRes or DNxHR that is asked for by name may hold less.
    """
    pixels = source.pixels
    for wish in [asked] if asked else _wishes(suffix, source):
        for name in _FAMILIES.get(wish, [wish]):
            held, exact_rgb = _formats(name), name in ("ffv1", "png", "tiff")
            for roomier in pixels.roomier(exact_rgb):
                too_odd = source.odd and any(roomier.subsampling) and not CODECS[name].odd
                if roomier.name in held and not too_odd:
                    return name, roomier
    if asked in MASTERING:
        asked = _FAMILIES.get(asked, [asked])[-1]
        for name in CODECS[asked].formats:
            if ("yuva" in name) == pixels.alpha:
                across = int("422" in name)
                return asked, Pixels("yuv", 10 if "10" in name else 8, (across, 0), pixels.alpha)
    what = f"{pixels.bits}-bit {pixels.family}{' with alpha' * pixels.alpha} ({pixels.name})"
    what += " with non-square pixels" * source.anamorphic + " of an odd size" * source.odd
    remedy = "a .mov file" if source.anamorphic else "a .mkv file with --codec ffv1"
    raise Refusal(f"{asked or suffix} cannot hold {what}: write {remedy}")


def _wishes(suffix: str, source: Traits) -> list[str]:
    """Masters stay masters, and deep colour goes where players expect it."""
    pixels = source.pixels
    wishes = []
    if suffix != ".mp4":
        wishes += [{"dnxhd": "dnxhr"}.get(source.codec, source.codec)] * (
            source.codec in ("prores", "dnxhd", "ffv1")
        )
        if pixels.alpha or pixels.family == "rgb" or pixels.bits > 12:
            wishes.append("prores" if suffix == ".mov" else "ffv1")
    wishes += ["hevc"] * (pixels.bits > 8) + ["h264", "hevc"]
    wishes += _LAST_RESORTS.get(suffix, CONTAINERS[suffix][:1])
    kept = (name for name in wishes if not source.anamorphic or keeps_pixel_shape(suffix, name))
    return [name for name in kept if name in CONTAINERS[suffix]]


def _formats(name: str) -> set[str]:
    import av

    codec = CODECS[name]
    listed = {form.name for form in av.Codec(codec.encoder, "w").video_formats or ()}
    # x264 and x265 list formats with alpha that few programs could read back.
    usable = {form for form in listed if name == "ffv1" or not form.startswith("yuva")}
    return set(codec.formats) or usable | set(codec.packing)
