"""Model directories: the card, the weights, and the bundled models."""
