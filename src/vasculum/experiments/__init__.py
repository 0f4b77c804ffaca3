"""The papers' experiments, defined as data and run through training and evaluation."""

from vasculum.errors import require_extra

require_extra("train", "Reproducing the papers")
