"""Large stored files, kept as their headers alone.

Their tensors had the seeded values below when they were written, so each is rebuilt byte for byte,
and the checksum in its header proves it.
"""

import gzip
import json
import zlib

import numpy as np


def seeded_values(name, shape):
    """Weights of a usual size, and small optimiser moments, two steps into a run."""
    if name.endswith(("steps", ".step")):
        return np.full(shape, 2, np.int64 if name == "steps" else np.float32)
    uniform = np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape)
    if name.startswith("optimiser."):
        return (uniform * 1e-4).astype(np.float32)
    return ((uniform * 2 - 1) / np.sqrt(max(np.prod(shape[1:]), 25))).astype(np.float32)


def rebuilt(header, path):
    packed = gzip.decompress(header.read_bytes())
    tensors = json.loads(packed[8:])
    del tensors["__metadata__"]
    in_order = sorted(tensors.items(), key=lambda item: item[1]["data_offsets"])
    values = (seeded_values(name, x["shape"]).tobytes() for name, x in in_order)
    path.write_bytes(packed + b"".join(values))
    return path
