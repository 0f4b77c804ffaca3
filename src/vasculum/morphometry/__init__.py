"""Measurements, as pure functions of masks and landmarks.

A point is a complex number x + iy in the image's pixels, with y down and the center of the first
pixel at 0. Every length constant is a fraction of the field of view's diameter (`fov_diameter`),
so that no result depends on the camera's resolution.

    mask > skeleton_paths > centerlines > segments > vessels > trunks > features > table_rows
"""

METHOD_VERSION = 3  # incremented by any change in a result, so that no table mixes two methods
DEFAULT_WIDTH_METHOD = "mask"  # it repeats better between photographs: docs/validation.md
