"""Demuxing, decoding, encoding and muxing, all through PyAV, with no ffmpeg executable."""
