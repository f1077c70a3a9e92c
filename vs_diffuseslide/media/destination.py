"""Writing under a temporary name, so that a file is either whole or not there."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import Refusal


def check_destination(path: Path, sources: Iterable[Path], overwrite: bool) -> None:
    if path.is_dir():
        raise Refusal(f"{path} is a folder: name the file to write")
    if not path.parent.is_dir():
        raise Refusal(f"the folder {path.parent} does not exist")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise Refusal(f"{path} is the input: write to another name")
    if path.exists(follow_symlinks=False) and not overwrite:
        raise Refusal(f"{path} exists: give --overwrite to replace it")


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a new name beside `path`, which takes its place if the block succeeds."""
    partial = path.with_name(f"{path.stem[:50]}.partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}") from None
    try:
        yield partial
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    if path.exists() and not overwrite:
        raise Refusal(f"{path} appeared during the render, so the result is in {partial}")
    try:
        partial.replace(path)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}. The result is in {partial}") from None
