"""The package's messages, on stderr and clear of any progress bar."""

__lazy_modules__ = ["tqdm"]

import logging
import sys

from tqdm import tqdm


class AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)
