"""Whether `--review` and `--markers` can be written. It needs no torch, and so answers at once."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from ...errors import Refusal
from ...media.destination import check_destination
from ..job import Job


def check_reports(job: Job, inputs: list[Path]) -> None:
    """Every check of the two files that needs no decoding."""
    taken = {job.destination.resolve(): "OUT"}
    for flag, path, suffixes in (
        ("--review", job.review, (".html", ".htm")),
        ("--markers", job.markers, (".edl", ".csv")),
    ):
        if path is None:
            continue
        if job.source.is_dir():
            raise Refusal(f"{flag} describes one video, and {job.source} is a folder: name a video")
        if path.resolve() in taken:
            raise Refusal(f"{flag} and {taken[path.resolve()]} are both {path}: give each its own")
        taken[path.resolve()] = flag
        if path.suffix.lower() not in suffixes:
            raise Refusal(f"{flag} must end in {' or '.join(suffixes)}, and {path} does not")
        if path.resolve().is_relative_to(job.parts.resolve()):
            raise Refusal(f"{job.parts} is removed when the render ends: put {flag} elsewhere")
        check_destination(path, inputs, job.overwrite)
        _check_writable(path)


def _check_writable(path: Path) -> None:
    try:
        TemporaryFile(dir=path.parent).close()
        with suppress(FileNotFoundError):
            path.lstat()  # It fails on a name that the file system cannot hold.
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}") from None
