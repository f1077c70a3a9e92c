"""Blending colour by its alpha, so that what is transparent does not show in what is not.

Integer samples are taken as straight, as in PNG and ProRes. Floating-point ones are taken as
premultiplied, as in OpenEXR, and blend rightly as they are.
"""

from torch import Tensor

from .filters import blur, ramp, size_of, subsample
from .layout import Layout, Planes

_FAINT = 0.02
"""Below this alpha, a colour goes over to the plain blend's."""


def weighted(planes: Planes, layout: Layout) -> Planes:
    """What must be blended beside straight planes: each colour times alpha, and chroma's alpha."""
    if len(planes) == layout.colours or layout.bits is None:
        return []
    alphas = {size_of(x): subsample(planes[-1], size_of(x)) for x in planes}
    return [x * alphas[size_of(x)] for x in planes[:-1]] + list(alphas.values())[1:]


def unweighted(planes: Planes, products: Planes) -> Planes:
    """The straight planes, from the blends of the planes themselves and of their `weighted`."""
    if not products:
        return planes
    *colours, opacity = planes
    alphas = {size_of(x): x for x in (opacity, *products[len(colours) :])}

    def colour(plain: Tensor, product: Tensor) -> Tensor:
        own = alphas[size_of(plain)]
        return plain + (product - plain * own) * ramp(own, 0, _FAINT) / own.clamp_min(_FAINT)

    return [*map(colour, colours, products), opacity]


def evenness(opacity: Tensor) -> Tensor:
    """1 where alpha is level, and 0 within a few pixels of an edge in it."""
    return ramp(blur((opacity - blur(opacity, 2)).abs(), 2), 0.01, 0)
