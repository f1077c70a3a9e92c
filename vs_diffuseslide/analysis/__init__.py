"""Detecting cuts, duplicates, letterbox bars, overlays, still regions, and blank or bad frames.

Most functions map a batch of pairs to scores or uint8 masks of 0 and 1, on the same device. Those
that return Python values wait for the device. Intensities run from 0 to 1.
"""
