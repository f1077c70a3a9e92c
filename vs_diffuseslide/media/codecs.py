"""Which encoder and pixel format a video gets: one that holds everything the source has."""

from dataclasses import dataclass, field

from ..errors import Refusal, require_choice


@dataclass(frozen=True)
class Pixels:
    family: str
    """One of yuv, rgb and grey."""
    bits: int
    """32 is floating point."""
    subsampling: tuple[int, int] = (0, 0)
    """Base-2 logarithms, across and down."""
    alpha: bool = False

    @property
    def name(self) -> str:
        """FFmpeg's name for the planar format."""
        depth = {8: "", 32: "f32le"}.get(self.bits, f"{self.bits}le")
        alpha = "a" * self.alpha
        if self.family == "yuv":
            return f"yuv{alpha}{_SUBSAMPLING.get(self.subsampling)}p{depth}"
        return f"gbr{alpha}p{depth}" if self.family == "rgb" else f"gray{alpha}{depth}"


_SUBSAMPLING = {(1, 1): 420, (1, 0): 422, (0, 1): 440, (0, 0): 444, (2, 0): 411, (2, 2): 410}


@dataclass(frozen=True)
class Codec:
    encoder: str
    options: dict[str, str] = field(default_factory=dict)
    """Set to be visually lossless."""


CODECS = {
    "h264": Codec("libx264", {"crf": "14", "preset": "fast"}),
    "hevc": Codec("libx265", {"crf": "14", "preset": "fast", "x265-params": "log-level=none"}),
    "vp9": Codec("libvpx-vp9", {"crf": "15", "b": "0", "cpu-used": "4", "row-mt": "1"}),
    "prores": Codec("prores_ks"),
    "ffv1": Codec("ffv1", {"level": "3"}),
}
CONTAINERS = {
    ".mp4": ("h264", "hevc", "ffv1"),
    ".m4v": ("h264",),
    ".mov": ("h264", "hevc", "prores"),
    ".mkv": ("h264", "hevc", "vp9", "prores", "ffv1"),
    ".webm": ("vp9",),
}


def check_request(suffix: str, codec: str | None) -> None:
    require_choice("the output's extension", suffix, CONTAINERS)
    if codec is not None:
        require_choice(f"codec for a {suffix} file", codec, CONTAINERS[suffix])


def keeps_pixel_shape(suffix: str, codec: str) -> bool:
    """PyAV cannot write Matroska's own field for it, so there it must be in the bitstream."""
    return suffix not in (".mkv", ".webm") or codec in ("h264", "hevc")


def choose(
    suffix: str, asked: str | None, source: Pixels, source_codec: str, anamorphic: bool
) -> tuple[str, Pixels]:
    """The codec's name, and the least roomy of its formats that loses nothing of `source`."""
    if asked is not None:
        names = [asked]
    else:
        # Masters stay masters, and deep colour goes where players expect it.
        master = source.alpha or source.family == "rgb" or source.bits > 12
        wishes = [source_codec] * (source_codec in ("prores", "ffv1") and suffix != ".mp4")
        wishes += ["prores" if suffix == ".mov" else "ffv1"] * (master and suffix != ".mp4")
        wishes += ["hevc"] * (source.bits > 8) + ["h264", "hevc", "vp9"]
        wishes += ["ffv1"] * (suffix == ".mkv")
        names = [name for name in wishes if name in CONTAINERS[suffix]]
        names = [name for name in names if not anamorphic or keeps_pixel_shape(suffix, name)]
    for name in names:
        held = _formats(name)
        for pixels in _roomier(source, keep_rgb=name == "ffv1"):
            if pixels.name in held:
                return name, pixels
    what = f"{source.bits}-bit {source.family}{' with alpha' * source.alpha} ({source.name})"
    what += " with non-square pixels" * anamorphic
    remedy = "a .mov file" if anamorphic else "a .mkv file with --codec ffv1"
    raise Refusal(f"{asked or suffix} cannot hold {what}: write {remedy}")


def _formats(name: str) -> set[str]:
    import av

    return {form.name for form in av.Codec(CODECS[name].encoder, "w").video_formats or ()} | (
        {"gbrp", "gbrap"} if name == "ffv1" else set()  # It stores these packed.
    )


def _roomier(source: Pixels, keep_rgb: bool) -> list[Pixels]:
    """Every format that can hold the source, nearest first."""
    depths = [bits for bits in (8, 9, 10, 12, 14, 16, 32) if bits >= source.bits]
    across, down = source.subsampling
    finer = [(x, y) for x, y in ((1, 1), (1, 0), (0, 0)) if x <= across and y <= down]
    own = [Pixels(source.family, bits, source.subsampling, source.alpha) for bits in depths]
    if source.family == "rgb" and not keep_rgb:
        own = []
    return own + [Pixels("yuv", bits, sub, source.alpha) for bits in depths for sub in finer]
