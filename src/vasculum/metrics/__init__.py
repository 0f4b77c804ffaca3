"""Additive counts, the metrics computed from them, and bootstrap intervals."""
