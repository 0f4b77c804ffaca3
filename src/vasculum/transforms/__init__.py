"""Field-of-view detection and checks, and preprocessing of images for a network."""
