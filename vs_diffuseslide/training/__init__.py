"""Training the networks. Only `files` needs VapourSynth: the rest takes frames as arrays."""
