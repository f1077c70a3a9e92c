"""The one kind of error that users are meant to read."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class Refusal(ValueError):
    """Something the user asked for cannot be done. The message is one line that names the cause."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Refusal(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_frame_size(width: int, height: int) -> None:
    if width * height > 8192 * 8192:
        raise Refusal(f"{width}x{height} is above the limit of 8192x8192 pixels")


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Round the imports of packages that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refusal(
            f'{error.name} is not installed: in the project\'s folder, run pip install ".[{extra}]"'
        ) from None


def cause_of(error: BaseException) -> str:
    """VapourSynth's errors may carry a whole traceback, which ends with the cause."""
    return str(error).strip().rpartition("\n")[2].removeprefix(f"{__name__}.Refusal: ")
