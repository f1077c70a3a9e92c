"""A source on stdin, copied to disk so that it is read as any file is."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock, Timeout

from ..errors import Refusal

log = logging.getLogger("vs_diffuseslide")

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
        with _named_as_stdin(copy):
            yield copy


@contextmanager
def _named_as_stdin(copy: Path) -> Iterator[None]:
    """In this block, refusals and notices call the copy by a name that the user knows."""

    def renamed(text: str) -> str:
        for path in (copy.resolve(), copy):
            text = text.replace(str(path), "standard input")
        return text

    def rename(record: logging.LogRecord) -> bool:
        record.msg, record.args = renamed(record.getMessage()), ()
        return True

    log.addFilter(rename)
    try:
        yield
    except Refusal as refusal:
        raise Refusal(renamed(str(refusal))) from None
    finally:
        log.removeFilter(rename)
