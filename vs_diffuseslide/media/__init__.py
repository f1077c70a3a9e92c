"""Opening, encoding and muxing files: BestSource in, PyAV out, and no ffmpeg program."""
