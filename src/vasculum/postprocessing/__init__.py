"""Pure functions that turn a network's logits into masks and landmarks."""
