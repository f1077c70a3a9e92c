"""Reading the values of flags that are more than a word."""

import json
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from functools import wraps
from pathlib import Path
from typing import Any

from ..engine.settings import Settings
from ..errors import Refusal, require_choice
from ..timeline import Ramp, Speed
from ..timeline.fitting import parse_duration, parse_keys
from ..timeline.framesets import parse_frames
from ..timeline.timecode import is_timecode, parse_time

_NUMBER = re.compile("[0-9]{1,10}")


class FrameFile(list[tuple[int, int]]):
    """Frames that were read from a file, which no output may replace."""

    def __init__(self, path: Path, frames: list[tuple[int, int]]) -> None:
        super().__init__(frames)
        self.path = path


def _flag[Value](read: Callable[[str], Value]) -> Callable[[str], Value]:
    """argparse hides the message of any other kind of error."""

    @wraps(read)
    def reading(text: str) -> Value:
        try:
            return read(text)
        except Refusal as refusal:
            raise ArgumentTypeError(str(refusal)) from None

    return reading


@_flag
def frames(text: str) -> list[tuple[int, int]]:
    if not os.path.isfile(text):  # noqa: PTH113 (a long list is too long a name for pathlib)
        if not re.match(r"[0-9\s,.;-]*$", text):
            raise Refusal(f"{text} is neither a file nor a list such as 120,300-303")
        return parse_frames(text, grouping=False)
    listed = Path(text).read_text("utf-8-sig", "replace")
    if "\0" in listed:
        raise Refusal(f"{text} is not UTF-8 text: save it as that")
    try:
        return FrameFile(Path(text), parse_frames(listed))
    except Refusal as refusal:
        raise Refusal(f"{text}, {refusal}") from None


def bad_frames(text: str) -> list[tuple[int, int]] | str:
    return text if text == "auto" else frames(text)


@_flag
def speed(text: str) -> Speed:
    """Each point is TIME:SPEED, or TIME:0+SECONDS for a freeze."""
    parts = (point.strip().rpartition(":") for point in text.split(","))
    points: Any = [(at, *value.lstrip("+").split("+")) for at, _, value in parts]
    parsed: Speed = points if ":" in text else text
    if not any(is_timecode(point[0]) for point in points):  # That waits for the source's rate.
        Ramp.parse(parsed)
    return parsed


duration = _flag(parse_duration)


@_flag
def keys(text: str) -> list[tuple[int | str, int]]:
    """Each key is SOURCE:OUTPUT, and SOURCE may be timecode."""
    listed: list[tuple[int | str, int]] = []
    for key in map(str.strip, text.split(",")):
        source, _, output = key.rpartition(":")
        if not (_NUMBER.fullmatch(output) and (is_timecode(source) or _NUMBER.fullmatch(source))):
            raise Refusal(f"{key!r} is not a source frame and an output frame, such as 20:50")
        listed.append((source if is_timecode(source) else int(source), int(output)))
    return parse_keys(listed)


@_flag
def settings(text: str) -> Settings:
    given = {}
    for part in text.split(","):
        name, _, value = map(str.strip, part.partition("="))
        require_choice("each setting", name, [field.name for field in fields(Settings)])
        try:
            given[name] = json.loads(value.lower())
        except ValueError:
            raise Refusal(f"{name} needs a value such as 2, 0.5 or true, not {value!r}") from None
    return Settings(**given)


@_flag
def time(text: str) -> Fraction | str:
    return text if is_timecode(text) else parse_time(text)


@_flag
def encoder_options(text: str) -> dict[str, str]:
    options = [word.partition("=") for word in text.split()]
    if not all(name and value for name, _, value in options):
        raise Refusal(f"write each as name=value, with spaces between them, not {text!r}")
    return {name: value for name, _, value in options}


@_flag
def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise Refusal(f"write it as name=value, not {text!r}")
    return name, value
