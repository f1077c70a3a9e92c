"""Cuts, duplicates, letterbox bars, overlays, still regions and damage.

Each is a function from batches of pairs to scores or masks, on the pairs' own device. Masks are
8-bit, of 0 and 1. Only the tests for effects that look like a cut read values back to the host.
"""
