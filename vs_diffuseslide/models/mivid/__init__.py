"""MiVID (arXiv 2511.06019), conditioned on motion: the small model that ships in the package."""
