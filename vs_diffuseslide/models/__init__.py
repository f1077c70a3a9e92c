"""Motion models, which share one protocol, and the diffusion models that refine their frames."""
