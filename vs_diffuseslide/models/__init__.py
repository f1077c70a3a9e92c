"""The models that the sampler can run. Each offers `denoise(x, sigma, condition)`."""
