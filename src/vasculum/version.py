"""The package's version, which is separate from any model's."""

__version__ = "0.2.0"
