"""Outputs with a value for each pixel. Each name is also a subdirectory of results."""
