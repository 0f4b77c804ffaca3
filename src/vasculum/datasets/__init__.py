"""Labelled images: the public data sets, users' directories, and their splits."""
