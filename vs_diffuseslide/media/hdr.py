"""HDR10's mastering display and light levels, as each encoder spells them."""

from typing import Any


def has_hdr10(props: Any) -> bool:
    return "MasteringDisplayMaxLuminance" in props or "ContentLightLevelMax" in props


def hdr10_options(props: Any, encoder: str) -> dict[str, str]:
    """Nothing, if the encoder takes no such data."""
    if encoder not in _SPELLINGS or not has_hdr10(props):
        return {}
    option, display, light, scaled = _SPELLINGS[encoder]

    def number(value: float, scale: int) -> str:
        return f"{value * scale:.0f}" if scaled else f"{value:.5f}"

    params = []
    if "MasteringDisplayPrimariesX" in props and "MasteringDisplayMaxLuminance" in props:
        xs = [*props["MasteringDisplayPrimariesX"], props["MasteringDisplayWhitePointX"]]
        ys = [*props["MasteringDisplayPrimariesY"], props["MasteringDisplayWhitePointY"]]
        r, g, b, white = (
            f"({number(x, 50000)},{number(y, 50000)})" for x, y in zip(xs, ys, strict=True)
        )
        high, low = (
            number(props[f"MasteringDisplay{end}Luminance"], 10000) for end in ("Max", "Min")
        )
        params.append(f"{display}=G{g}B{b}R{r}WP{white}L({high},{low})")
    if "ContentLightLevelMax" in props:
        params.append(
            f"{light}={props['ContentLightLevelMax']},{props['ContentLightLevelAverage']}"
        )
    return {option: ":".join(params)}


_SPELLINGS = {
    "libx264": ("x264-params", "mastering-display", "cll", True),
    "libx265": ("x265-params", "master-display", "max-cll", True),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light", False),
}
