"""From a chunk of keyframes to new frames. Needs torch, and neither VapourSynth nor PyAV."""
