"""Training the networks on frames as tensors, without VapourSynth. `jobs.learning` reads files."""
