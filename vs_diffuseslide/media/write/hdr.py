"""HDR10's mastering display and light levels, as each encoder spells them."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

_SPELLINGS = {
    "libx264": ("x264-params", "mastering-display", "cll", True),
    "libx265": ("x265-params", "master-display", "max-cll", True),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light", False),
}


class Hdr10(NamedTuple):
    display: list[float]
    """x and y of red, green, blue and white, then the least and most luminance. Or empty."""
    light: tuple[int, ...]
    """MaxCLL and MaxFALL, or empty."""

    @staticmethod
    def of(side_data: Mapping[str, bytes]) -> "Hdr10":
        *ratios, coloured, lit = struct.unpack_from(
            "22i", side_data.get("mastering_display_metadata", bytes(88))
        )
        display = [a / (b or 1) for a, b in zip(ratios[::2], ratios[1::2], strict=True)]
        light = side_data.get("content_light_level")
        return Hdr10(
            display if coloured and lit else [], struct.unpack_from("2I", light) if light else ()
        )

    def options(self, encoder: str) -> dict[str, str]:
        """Nothing, if the encoder takes no such data."""
        if encoder not in _SPELLINGS or not any(self):
            return {}
        option, display, light, scaled = _SPELLINGS[encoder]

        def numbers(values: list[float], scale: int) -> str:
            return "({},{})".format(*(f"{x * scale:.0f}" if scaled else f"{x:.5f}" for x in values))

        params = []
        if self.display:
            r, g, b, white = (numbers(self.display[i : i + 2], 50000) for i in (0, 2, 4, 6))
            params.append(f"{display}=G{g}B{b}R{r}WP{white}L{numbers(self.display[:7:-1], 10000)}")
        if self.light:
            params.append(f"{light}={self.light[0]},{self.light[1]}")
        return {option: ":".join(params)}
