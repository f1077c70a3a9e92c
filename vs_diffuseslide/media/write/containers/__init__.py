"""What MXF and GIF need that their muxers do not see to."""
