"""Downloads from Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import Refusal


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """huggingface_hub lets its HTTP client's errors through when a connection drops part way."""
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    try:
        yield
    except httpx.TransportError as error:
        raise Refusal(
            f"the download of {name} broke off ({error}): run the same command again to go on"
        ) from None
