"""For tools that look for a setup.py. Everything is declared in pyproject.toml."""

from setuptools import setup

setup()
