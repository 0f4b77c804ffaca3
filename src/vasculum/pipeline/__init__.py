"""From one image, and any masks supplied with it, to its measurements."""

MEASURED_MASKS = ("vessels", "arteries-veins", "disc", "cup")  # what `measure` reads and writes
MEASURED_OUTPUTS = (*MEASURED_MASKS, "fovea", "quality", "fundus")
