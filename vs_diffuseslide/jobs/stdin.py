"""A source on stdin, copied to disk so that it is read as any file is."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock, Timeout

_PREFIX = ".vs-diffuseslide-stdin-"


@contextmanager
def as_file(source: Path, folder: Path | None = None) -> Iterator[Path]:
    """The source itself or, if that is `-`, a copy of stdin in `folder` or the temporary one."""
    if str(source) != "-":
        yield source
        return
    folder = folder or Path(gettempdir())
    # A job that was killed leaves its copy behind, and its lock free.
    for copy in folder.glob(f"{_PREFIX}*/stdin"):
        with suppress(Timeout, OSError):
            with FileLock(copy.with_name("lock"), timeout=0):
                copy.unlink()
            shutil.rmtree(copy.parent)
    with TemporaryDirectory(prefix=_PREFIX, dir=folder) as own, FileLock(Path(own, "lock")):
        with (copy := Path(own, "stdin")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield copy
