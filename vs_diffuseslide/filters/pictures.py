"""A picture file as a clip of one frame."""

import os

import numpy as np
import vapoursynth as vs
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import Refusal
from .arrays import clip_of

_BT709, _SRGB = 1, 13


def open_picture(path: str | os.PathLike[str]) -> vs.VideoNode:
    try:
        with Image.open(path) as file:
            upright = ImageOps.exif_transpose(file)
    except FileNotFoundError:
        raise Refusal(f"{path} does not exist") from None
    except UnidentifiedImageError:
        raise Refusal(f"{path} is not a picture that can be read: use PNG or JPEG") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise Refusal(f"{path} cannot be read: {error}") from None
    if upright.mode.startswith("I;16"):  # Converting would clip it and not scale it.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    # Colours under transparent pixels are arbitrary, so the picture is laid on black.
    black = Image.new("RGBA", upright.size, "black")
    rgba = np.asarray(Image.alpha_composite(black, upright.convert("RGBA")))
    blank = vs.core.std.BlankClip(None, *upright.size, vs.RGB24, length=1)
    tagged = blank.std.SetFrameProps(_Matrix=0, _Primaries=_BT709, _Transfer=_SRGB)
    return clip_of(tagged, lambda _: [rgba[..., channel] for channel in range(3)])
