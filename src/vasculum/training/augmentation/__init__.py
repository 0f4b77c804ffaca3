"""Batched augmentation on the training device.

The host draws each sample's random numbers from the seed and the step. Everything here is a
deterministic function of those, with static shapes and no copy from or to the host, so that it can
be compiled and captured in a CUDA graph. In particular, no tensor is built from Python values.
"""
