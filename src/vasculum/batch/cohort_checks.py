"""The findings about a row that need the other rows: duplicates, and unusual disc sizes."""

import json
from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from vasculum.batch.fingerprints import FINGERPRINT, find_duplicates
from vasculum.morphometry.plausibility import IMAGE_SIZE, check_relative_disc_size
from vasculum.morphometry.records import ImageFeatures
from vasculum.reasons import Reason

_MIN_DISC_COUNT = 10  # for a camera's usual size


class CohortFindings(NamedTuple):
    """What the rows of a result directory show together.

    Attributes:
        originals: The earlier row with the same photograph, by `image`.
        disc_diameters: The median in pixels, by image size, which stands for the camera.
    """

    originals: dict[str, str]
    disc_diameters: dict[str, float]

    def add_reasons(self, image: str, features: ImageFeatures) -> None:
        """Add the findings about `image` to its `features`."""
        if original := self.originals.get(image):
            features.notes.append(Reason("duplicate", f"it is the same photograph as {original}"))
        usual_diameter = self.disc_diameters.get(str(features.values.get(IMAGE_SIZE)))
        if usual_diameter and "disc_diameter" in features.values:
            ratio = features.get_number("disc_diameter") / usual_diameter
            features.warnings += check_relative_disc_size(ratio)


def examine_cohort(images: Iterable[tuple[str, ImageFeatures]]) -> CohortFindings:
    """Return the findings among `images`, which are names and features in the table's order."""
    fingerprints, disc_diameters = {}, defaultdict(list)
    for image, features in images:
        if fingerprint := features.values.get(FINGERPRINT):
            fingerprints[image] = str(fingerprint)
        if (size := features.values.get(IMAGE_SIZE)) and "disc_diameter" in features.values:
            disc_diameters[str(size)].append(features.get_number("disc_diameter"))
    medians = {
        size: median(values)
        for size, values in disc_diameters.items()
        if len(values) >= _MIN_DISC_COUNT
    }
    return CohortFindings(find_duplicates(fingerprints), medians)


def parse_findings(text: str) -> CohortFindings | None:
    """Return the findings whose JSON is `text`, or None if it is empty or damaged."""
    try:
        return CohortFindings(*map(dict, json.loads(text)))
    except ValueError, TypeError:
        return None
