"""Outputs that are one point of the image."""
