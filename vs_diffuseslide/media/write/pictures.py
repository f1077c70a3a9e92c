"""Patches into an encoded image the colour metadata that its encoder has no option for."""

import zlib

from ..formats import BT709, UNSPECIFIED
from .plan import Plan

_AFTER_IHDR = 33
_DPX_COLOUR = slice(801, 803)
"""The first image element's transfer and colorimetric codes. FFmpeg cannot express DPX log."""
_DPX_709 = 6


def labelled(image: bytes, plan: Plan) -> bytes:
    video, codec = plan.video, plan.encoding.codec
    if codec == "png" and (profile := video.side_data.get("icc_profile")):
        chunk = b"iCCP" + b"ICC profile\0\0" + zlib.compress(profile)
        whole = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        return image[:_AFTER_IHDR] + whole + image[_AFTER_IHDR:]
    if codec == "dpx":
        usual = plan.encoding.conversion.fmt.transfer in (BT709, UNSPECIFIED)
        colour = bytes([_DPX_709 * usual] * 2)
        if video.files and video.files[0].path.suffix.lower() == ".dpx":
            with video.files[0].path.open("rb") as file:
                colour = file.read(_DPX_COLOUR.stop)[_DPX_COLOUR]
        return image[: _DPX_COLOUR.start] + colour + image[_DPX_COLOUR.stop :]
    return image
