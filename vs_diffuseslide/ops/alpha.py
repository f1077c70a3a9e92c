"""Alpha-weighted blending, so that the colour of transparent pixels does not bleed into others.

Integer samples are taken as straight, as in PNG and ProRes. Floating-point ones are taken as
premultiplied, as in OpenEXR, and blend rightly as they are.
"""

from torch import Tensor

from .filters import blur, ramp, size_of, subsample
from .layout import Layout, Planes

_FAINT = 0.02
"""Below this alpha, a colour fades to the unweighted blend."""


def weighted(planes: Planes, layout: Layout) -> Planes:
    """Extra planes to blend for straight alpha: premultiplied colours, and subsampled alpha."""
    if len(planes) == layout.colours or layout.bits is None:
        return []
    alphas = {size_of(x): subsample(planes[-1], size_of(x)) for x in planes}
    return [x * alphas[size_of(x)] for x in planes[:-1]] + list(alphas.values())[1:]


def unweighted(planes: Planes, products: Planes) -> Planes:
    """Unpremultiply. `planes` are the plain blends, and `products` the blends of `weighted`."""
    if not products:
        return planes
    *colours, opacity = planes
    alphas = {size_of(x): x for x in (opacity, *products[len(colours) :])}

    def colour(plain: Tensor, product: Tensor) -> Tensor:
        own = alphas[size_of(plain)]
        return plain + (product - plain * own) * ramp(own, 0, _FAINT) / own.clamp_min(_FAINT)

    return [*map(colour, colours, products), opacity]


def evenness(opacity: Tensor) -> Tensor:
    """1 where alpha is flat, and 0 within a few pixels of an edge in it."""
    return ramp(blur((opacity - blur(opacity, 2)).abs(), 2), 0.01, 0)
