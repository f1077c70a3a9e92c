"""The folder beside an output that holds its finished segments until it is whole.

Format 1: `job.json` has the version and the job's fingerprint. Frames A up to B are in `A-B.nut`,
`.mov` or `.webm`, as the output's own packets. `A-B.json` has their summary.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Refusal
from ..media.destination import writing
from .job import Job

VERSION = 1
_SEGMENT = re.compile(r"([0-9]+)-([0-9]+)\.(nut|mov|webm)")
_OURS = re.compile(r"([0-9]+-[0-9]+|job|partial-[0-9a-f]{8})\.\w+")


@dataclass(frozen=True)
class Segment:
    frames: range
    path: Path

    @property
    def summary(self) -> Path:
        return self.path.with_suffix(".json")


@dataclass(frozen=True)
class Parts:
    folder: Path

    @staticmethod
    def beside(destination: Path) -> "Parts":
        return Parts(destination.with_name(f"{destination.name}.parts"))

    def segment(self, frames: range, suffix: str) -> Segment:
        return Segment(frames, self.folder / f"{frames.start:09}-{frames.stop:09}{suffix}")

    def segments(self) -> list[Segment]:
        names = (_SEGMENT.fullmatch(path.name) for path in self.folder.iterdir())
        found = (Segment(range(int(m[1]), int(m[2])), self.folder / m[0]) for m in names if m)
        return sorted(found, key=lambda segment: (segment.frames.start, -segment.frames.stop))

    def cover(self, frames: range) -> tuple[list[Segment], list[range]]:
        """Segments that follow one another, and the gaps between them.

        A worker that was given up for lost may have written some that overlap others.
        """
        used, gaps, reached = [], [], frames.start
        for segment in self.segments():
            if reached <= segment.frames.start and segment.frames.stop <= frames.stop:
                gaps.append(range(reached, segment.frames.start))
                used.append(segment)
                reached = segment.frames.stop
        return used, [gap for gap in (*gaps, range(reached, frames.stop)) if gap]

    @contextmanager
    def claimed(self, job: Job) -> Iterator[None]:
        """Hold the folder for one job. It is removed if the block succeeds, or rendered nothing."""
        try:
            self.folder.mkdir(exist_ok=True)
            lock = FileLock(self.folder / "lock").acquire(timeout=0)
        except Timeout:
            raise Refusal(f"another command is writing {job.destination}") from None
        except OSError as error:
            raise Refusal(f"{job.destination} cannot be written: {error.strerror}") from None
        done = False
        try:
            with lock:
                try:
                    self._begin(job)
                    yield
                    done = True
                finally:
                    self._remove(everything=done or not self.segments())
        finally:
            # Another command may have come in since, and then the folder is its own.
            with suppress(OSError):
                if [path.name for path in self.folder.iterdir()] in ([], ["lock"]):
                    (self.folder / "lock").unlink(missing_ok=True)
                    self.folder.rmdir()

    def _begin(self, job: Job) -> None:
        record, fingerprint = self.folder / "job.json", job.fingerprint()
        if self.segments() and not job.restart:
            self._check(record, fingerprint)
            self._remove(everything=False)
        else:
            self._remove(everything=True)
            with writing(record, overwrite=True) as partial:
                partial.write_text(json.dumps({"version": VERSION, "job": fingerprint}, indent=1))

    def _check(self, record: Path, now: dict[str, str]) -> None:
        remedy = "or give --restart to discard it"
        try:
            stored = json.loads(record.read_bytes())
            version, then = stored["version"], stored.get("job", {})
        except (OSError, ValueError, KeyError):
            raise Refusal(f"{record} is missing or damaged: restore it, {remedy}") from None
        if version != VERSION:
            raise Refusal(f"{self.folder} has format {version}: upgrade vs-diffuseslide, {remedy}")
        for name in sorted(now.keys() | then.keys()):
            if (old := then.get(name, "the default")) != now.get(name, "the default"):
                how = "was another file" if old.startswith("sha256:") else f"was {old[:60]}"
                raise Refusal(
                    f"{self.folder} holds an unfinished render whose {name} {how}: "
                    f"run that command again, {remedy}"
                )

    def _remove(self, everything: bool) -> None:
        """Only files of our own, in case the user keeps others here."""
        for path in sorted(self.folder.iterdir()):
            if _OURS.fullmatch(path.name) and (everything or path.name.startswith("partial-")):
                path.unlink(missing_ok=True)
