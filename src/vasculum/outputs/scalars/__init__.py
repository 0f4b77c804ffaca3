"""Outputs that are one number for the image."""
