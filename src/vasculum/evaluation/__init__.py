"""Scores models and predictions against labels, and writes tables and figures."""

FORMAT_VERSION = 1  # of scores.json
