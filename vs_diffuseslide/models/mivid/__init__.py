"""MiVID (arXiv 2511.06019): the small model that ships in the package, and the published one."""
