"""The pretrained video models, each as `denoise(x, sigma, condition)`."""
