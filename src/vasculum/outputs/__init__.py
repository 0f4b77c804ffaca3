"""The registry of named outputs. To add one, add a module to `masks`, `keypoints` or `scalars`."""
