"""Atomic output: write under a temporary name, then rename."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import interrupts
from ..durable import keep
from ..errors import Refusal
from .sequences import files_of


def check_destination(path: Path, sources: Iterable[Path], overwrite: bool) -> None:
    """`path` and each of `sources` may be an image sequence pattern."""
    if path.is_dir():
        raise Refusal(f"{path} is a folder: name the file to write")
    if not path.parent.is_dir():
        raise Refusal(f"the folder {path.parent} does not exist")
    read = {identity(file) for source in sources for file in files_of(source) if file.exists()}
    for file in files_of(path):
        if file.exists() and identity(file) in read:
            raise Refusal(f"{file} is the input: write to another name")
        if not overwrite:
            raise Refusal(f"{file} exists: give --overwrite to replace it")


def identity(file: Path) -> object:
    """Device and inode, or the resolved path on network drives that report every inode as 0."""
    found = file.stat()
    return (found.st_dev, found.st_ino) if found.st_ino else file.resolve()


def partial_in(folder: Path, suffix: str) -> Path:
    return folder / f"partial-{secrets.token_hex(4)}{suffix}"


@contextmanager
def writing(path: Path, overwrite: bool, folder: Path | None = None) -> Iterator[Path]:
    """Yield a temporary file, beside `path` or in `folder`, and rename it to `path` on success."""
    partial = partial_in(folder or path.parent, path.suffix)
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}") from None
    try:
        yield partial
        interrupts.check()
        if path.exists() and not overwrite:
            raise Refusal(f"{path} appeared meanwhile: move it, or give --overwrite")
        keep(partial, path)
    finally:
        partial.unlink(missing_ok=True)
