"""What a folder job has made, so that it knows its own finished work from any other file.

Format 1: for each output, `.vs-diffuseslide/NAME.json` in the output folder has the version, the
job's settings, and the size, time and SHA-256 of the source and of the output.
"""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..media.destination import writing
from ..media.files import Signature, digest_of
from .job import Job

VERSION = 1


class Receipts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def made(self, output: Path) -> bool:
        """Whether this file is one that a folder job wrote."""
        return _is(output, self._read(output).get("output"))

    def done(self, job: Job) -> bool:
        """Whether its output is the one that was made from this source with these settings."""
        stored = self._read(job.destination)
        same = stored.get("settings") == _settings(job) and _is(job.source, stored.get("source"))
        return same and self.made(job.destination)

    def write(self, job: Job) -> None:
        files = {"source": _described(job.source), "output": _described(job.destination)}
        (path := self._path(job.destination)).parent.mkdir(parents=True, exist_ok=True)
        with writing(path, overwrite=True) as partial:
            partial.write_text(
                json.dumps({"version": VERSION, "settings": _settings(job), **files})
            )

    def _path(self, output: Path) -> Path:
        return self._folder / ".vs-diffuseslide" / f"{output.relative_to(self._folder)}.json"

    def _read(self, output: Path) -> dict[str, Any]:
        try:
            stored = dict(json.loads(self._path(output).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
        return stored if stored.get("version") == VERSION else {}


def _settings(job: Job) -> dict[str, str]:
    """Without the source, which need not be read if its size and time are as they were."""
    settings = replace(job, source=None).fingerprint()  # type: ignore[arg-type]
    default = asdict(type(job.carrying)())
    return settings | {k: str(v) for k, v in asdict(job.carrying).items() if v != default[k]}


def _described(path: Path) -> list[object]:
    return [*Signature.of(path)[1:], digest_of(path).hex()]


def _is(path: Path, described: object) -> bool:
    if not (isinstance(described, list) and len(described) == 3 and path.is_file()):
        return False
    _, size, modified = Signature.of(path)
    return size == described[0] and (
        modified == described[1] or _described(path)[2] == described[2]
    )
