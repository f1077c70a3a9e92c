"""The package's messages, on stderr and clear of any progress bar."""

import logging
import sys


class AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage(), file=sys.stderr)
