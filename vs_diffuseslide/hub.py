"""Downloads from Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import Refusal

_LONGEST_WAIT = 2_000_000
"""In seconds. The HTTP client overflows on a timeout of 25 days, which is a way to say "never"."""


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """huggingface_hub lets its HTTP client's errors through when a connection drops part way."""
    from huggingface_hub import constants
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        yield
    except httpx.TransportError as error:
        raise Refusal(
            f"the download of {name} broke off ({error}): run the same command again to go on"
        ) from None
