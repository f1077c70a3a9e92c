"""The folder beside an output that holds its finished segments until it is whole.

Format 4: `job.json` has the version, the job's fingerprint, the model, any `reading` of the source
that its segments depend on, and a checksum of those four. `"sampled"` in the reading says whether
the source's probe was sampled, and every later command probes it likewise.
Frames A up to B are in `A-B-C.nut`, `.mov` or `.webm`, as the output's own packets, where C is the
start of the file's SHA-256. `A-B.json` has their summary. Format 1 has no model and no checksums.

Older formats have other timing. In 1 and 2, ramps were not moved onto source frames and no dropped
frame was put back. In 3, a ramp's brief stops were moved otherwise, and some graphics were taken
for interlaced. A render ends as it began, so its reading has that format as `"began"`. Format 3
wrote `"aligned": false` for 2.
"""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...durable import keep
from ...errors import Refusal
from ...media.destination import partial_in, writing
from ..job import Job

log = logging.getLogger("vs_diffuseslide")

VERSION = 4
_SEGMENT = re.compile(r"([0-9]+)-([0-9]+)(?:-([0-9a-f]{16}))?\.(nut|mov|webm)")
_OURS = re.compile(r"([0-9]+-[0-9]+(-[0-9a-f]{16})?|job|partial-[0-9a-f]{8})\.\w+")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _record(
    fingerprint: dict[str, str], model: str, reading: dict[str, Any], version: int = VERSION
) -> dict[str, object]:
    stored = {"job": fingerprint, "model": model, "reading": reading}
    record = {"version": version, **stored}
    summed = json.dumps(stored if version == 2 else record, sort_keys=True)
    return {**record, "sha256": hashlib.sha256(summed.encode()).hexdigest()}


def format_begun(job: Job) -> int:
    """The format whose timing the job's segments have."""
    parts = SegmentStore(job.parts)
    stored = {} if job.restart else parts.stored()
    if stored.get("version") not in range(1, VERSION + 1) or not parts.segments():
        return VERSION
    reading = stored["reading"] if isinstance(stored.get("reading"), dict) else {}
    began = 2 if reading.get("aligned") is False else reading.get("began")
    return began if isinstance(began, int) else stored["version"]


@dataclass(frozen=True)
class Segment:
    frames: range
    path: Path
    checksum: str | None

    @property
    def altered(self) -> bool:
        return self.checksum is not None and self.checksum != _checksum(self.path)


@dataclass(frozen=True)
class SegmentStore:
    folder: Path

    @property
    def record(self) -> Path:
        return self.folder / "job.json"

    def stored(self) -> dict[str, Any]:
        """The record as it stands, unchecked. It is empty if there is none to read."""
        try:
            return dict(json.loads(self.record.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def summary(self, frames: range) -> Path:
        return self.folder / f"{frames.start:09}-{frames.stop:09}.json"

    def partial(self, suffix: str) -> Path:
        return partial_in(self.folder, suffix)

    def add(self, frames: range, partial: Path) -> Segment:
        checksum = _checksum(partial)
        path = self.folder / f"{self.summary(frames).stem}-{checksum}{partial.suffix}"
        keep(partial, path)
        return Segment(frames, path, checksum)

    def segments(self) -> list[Segment]:
        names = filter(None, (_SEGMENT.fullmatch(path.name) for path in self.folder.iterdir()))
        found = (Segment(range(int(m[1]), int(m[2])), self.folder / m[0], m[3]) for m in names)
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
    def claimed(
        self, job: Job, model: str, reading: dict[str, Any], recoloured: bool
    ) -> Iterator[str]:
        """Hold the folder for one job. It is removed if the block succeeds, or rendered nothing.

        Yields the model that made the segments that it holds already, or else this `model`.
        If the job is `recoloured` since format 3, segments of that format are rendered again.
        """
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
                    yield self._begin(job, model, reading, recoloured)
                    done = True
                finally:
                    self._remove(everything=done or not (job.resumable and self.segments()))
        finally:
            # Another command may have come in since, and then the folder is its own.
            with suppress(OSError):
                if [path.name for path in self.folder.iterdir()] in ([], ["lock"]):
                    (self.folder / "lock").unlink(missing_ok=True)
                    self.folder.rmdir()

    def _begin(self, job: Job, model: str, reading: dict[str, Any], recoloured: bool) -> str:
        fingerprint = job.fingerprint()
        resumes = bool(self.segments()) and job.resumable and not job.restart
        earlier = self._check(fingerprint) if resumes else model
        stored = self.stored() if resumes else {}
        # A sampled probe is given up only if it was wrong, and its segments may then be too.
        kept = stored.get("reading")
        misread = isinstance(kept, dict) and kept.get("sampled") and not reading.get("sampled")
        if miscoloured := resumes and recoloured and stored["version"] <= 3:
            log.warning("%s has wrong colours, so its frames are rendered again", self.folder)
        self._remove(everything=not resumes or bool(misread) or miscoloured)
        with writing(self.record, overwrite=True) as partial:
            partial.write_text(json.dumps(_record(fingerprint, model, reading), indent=1))
        return earlier

    def _check(self, now: dict[str, str]) -> str:
        """Gives the model that it was begun with."""
        remedy = "or give --restart to discard it"
        damaged = Refusal(f"{self.record} is missing or damaged: restore it, {remedy}")
        try:
            stored = self.stored()
            version, then = stored["version"], dict(stored.get("job", {}))
        except (ValueError, KeyError, TypeError):
            raise damaged from None
        if version not in range(1, VERSION + 1):
            raise Refusal(f"{self.folder} has format {version}: upgrade vs-diffuseslide, {remedy}")
        model = str(stored.get("model", "version 0.3.0"))
        if version == 1:
            then.pop("repairs", None)
        elif stored != _record(then, model, stored.get("reading", {}), version):
            raise damaged
        for name in sorted(now.keys() | then.keys()):
            if (old := then.get(name, "the default")) != now.get(name, "the default"):
                how = "was another file" if str(old).startswith("sha256:") else f"was {old!s:.60}"
                raise Refusal(
                    f"{self.folder} holds an unfinished render whose {name} {how}: "
                    f"run that command again, {remedy}"
                )
        return model

    def _remove(self, everything: bool) -> None:
        """Only files of our own, in case the user keeps others here."""
        for path in sorted(self.folder.iterdir()):
            if _OURS.fullmatch(path.name) and (everything or path.name.startswith("partial-")):
                path.unlink(missing_ok=True)
