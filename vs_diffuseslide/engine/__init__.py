"""From a chunk of source frames to new frames. Needs torch, and neither VapourSynth nor PyAV."""
