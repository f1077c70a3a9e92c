"""Stable Video Diffusion and I2VGen-XL, run through the DiffuseSlide sampler."""
