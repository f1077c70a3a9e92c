"""A job as plain data, which can be checked at once, stored, and sent to a worker."""

__lazy_modules__ = ["vs_diffuseslide.media.files"]

import hashlib
from dataclasses import dataclass, field, fields, is_dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from ..engine.settings import RUNTIME_SETTINGS, Options
from ..errors import Refusal
from ..fixes.file import files_of_fixes
from ..media.destination import check_destination
from ..media.files import digest_of
from ..media.options import Reading
from ..media.sequences import Pattern, files_of
from ..media.write.codecs import IMAGES, STDOUT, EncoderOptions, TrackOptions, check_request
from ..timeline import Speed

_NO_EFFECT_ON_FRAMES = {
    "destination",
    "device",
    "carrying",
    "overwrite",
    "restart",
    "scheduler",
    "review",
    "markers",
    "dry_run",
    *RUNTIME_SETTINGS,
}


@dataclass(frozen=True, kw_only=True)
class Job:
    """Fields are named after their flags."""

    command: str
    source: Path
    destination: Path
    options: Options = field(default_factory=Options)
    reading: Reading = field(default_factory=Reading)
    request: EncoderOptions = field(default_factory=EncoderOptions)
    carrying: TrackOptions = field(default_factory=TrackOptions)
    factor: str | None = None
    fps: str | None = None
    loop: bool = False
    speed: Speed | None = None
    duration: Fraction | None = None
    keys: list[tuple[int | str, int]] | None = None
    """A source frame, as a number or timecode, and the output frame that shows it."""
    frames: list[tuple[int, int]] | Literal["auto"] | None = None
    draft_video: Path | None = None
    protect: Path | None = None
    fixes: Path | None = None
    at: str | None = None
    start: Fraction | str | None = None
    end: Fraction | str | None = None
    """Seconds, or timecode."""
    arg: list[tuple[str, str]] | None = None
    output_index: int = 0
    overwrite: bool = False
    restart: bool = False
    scheduler: str | None = None
    review: Path | None = None
    markers: Path | None = None
    dry_run: bool = False

    @property
    def suffix(self) -> str:
        return STDOUT if str(self.destination) == STDOUT else self.destination.suffix.lower()

    @property
    def inputs(self) -> list[Path]:
        named = [path for path in (self.source, self.draft_video, self.protect) if path]
        return named + (files_of_fixes(self.fixes) if self.fixes else [])

    @property
    def parts(self) -> Path:
        """The folder that holds its finished segments."""
        suffix = ".parts" if self.resumable else ".script.parts"
        return self.destination.with_name(self.destination.name + suffix)

    @property
    def resumable(self) -> bool:
        """A script may read any file, so nothing could show that its frames are still the same."""
        return self.command != "render"

    @property
    def placing(self) -> Path:
        """While this file exists, numbered pictures at the destination are this render's own."""
        return self.parts / "job.placing"

    def check(self) -> None:
        """Every check of its files that needs no decoding."""
        if self.suffix == STDOUT and self.scheduler:
            raise Refusal("--scheduler needs a file to write")
        if self.suffix != STDOUT:
            own = self.suffix in IMAGES and not self.restart and self.placing.exists()
            check_destination(self.destination, self.inputs, self.overwrite or own)
        check_request(self.suffix, self.request.codec)
        if self.suffix in IMAGES and not Pattern.of(self.destination):
            raise Refusal(f"pictures need a number in their name, such as %05d{self.suffix}")

    def fingerprint(self) -> dict[str, str]:
        """All that decides its frames, with files by their contents.

        Defaults are left out, so that a release with more flags can finish this one's job.
        """
        found = _changed(self)
        weights = Path(self.options.weights or "")
        files = {**vars(self), **({"weights": weights} if weights.is_file() else {})}
        for name in found.keys() & files.keys():
            if isinstance(files[name], Path):
                found[name] = _digest(
                    (files_of_fixes if name == "fixes" else files_of)(files[name])
                )
        return found


def _changed(part: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in fields(part):
        value = getattr(part, entry.name)
        if entry.name in _NO_EFFECT_ON_FRAMES:
            continue
        if is_dataclass(value):
            found |= _changed(value)
        elif value != entry.default:
            found[entry.name] = str(value)
    return found


def _digest(files: list[Path]) -> str:
    return f"sha256:{hashlib.sha256(b''.join(map(digest_of, files))).hexdigest()}"
