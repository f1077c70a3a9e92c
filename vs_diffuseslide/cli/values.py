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

from ..engine.settings import Settings
from ..errors import Refusal, require_choice
from ..timeline import Ramp, Speed
from ..timeline.framesets import parse_frames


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
        return parse_frames(listed)
    except Refusal as refusal:
        raise Refusal(f"{text}, {refusal}") from None


@_flag
def speed(text: str) -> Speed:
    points = [(at, value) for at, _, value in (p.partition(":") for p in text.split(","))]
    parsed: Speed = points if ":" in text else text
    Ramp.parse(parsed)
    return parsed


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
def time(text: str) -> Fraction:
    if not re.fullmatch(r"([0-9]+:){0,2}[0-9]+(\.[0-9]+)?", text):
        raise Refusal(f"a time is in seconds, or like 1:30 or 01:02:03.5, not {text!r}")
    parts = reversed(text.split(":"))
    return sum((Fraction(part) * 60**place for place, part in enumerate(parts)), Fraction(0))


@_flag
def encoder_options(text: str) -> dict[str, str]:
    options = [word.partition("=") for word in text.split()]
    if not all(name and value for name, _, value in options):
        raise Refusal(f"write each as name=value, with spaces between them, not {text!r}")
    return {name: value for name, _, value in options}
