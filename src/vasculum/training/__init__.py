"""Training in PyTorch: recipes, samples, losses, the training loop and the run directory."""

from vasculum.errors import require_extra

require_extra("train", "Training")
