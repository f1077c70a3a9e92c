"""The VapourSynth functions."""
