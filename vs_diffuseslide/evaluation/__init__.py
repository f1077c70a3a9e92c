"""Scoring an interpolator against frames that were withheld from it."""
