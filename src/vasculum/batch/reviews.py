"""What graders have decided and corrected in `vasculum review`, apart from their mask edits.

To read the decisions::

    with open_database(directory) as database:
        reviews = database.reviews.read_all()  # by `image`; unreviewed images have no key
    excluded = {
        image: review.decision.reason
        for image, review in reviews.items()
        if review.decision and review.decision.verdict == "excluded"
    }

`measurements.csv` has them too, in `REVIEW_COLUMNS`. A review belongs to a photograph's content: it
is not returned while another photograph is at its path. No run changes one.
"""

import json
import sqlite3
from dataclasses import asdict, dataclass
from typing import Literal

REVIEW_COLUMNS = ("review", "review_reason", "review_grader", "review_time")

type Point = tuple[float, float]  # x and y in pixels, from the first pixel's center

_SELECT_CURRENT = "SELECT image, review FROM reviews JOIN inputs USING (image, sha256)"


@dataclass(frozen=True)
class Decision:
    """A grader's verdict on an image. `reason` may be empty, and `time` is ISO 8601 in UTC."""

    verdict: Literal["accepted", "excluded"]
    reason: str
    grader: str
    time: str


@dataclass(frozen=True)
class Corrections:
    """The corrections that are not masks.

    Attributes:
        fovea: Replaces the predicted one.
        laterality: Replaces that of the metadata, the DICOM header and the image.
        omitted_vessels: A point on each vessel that is left out of the equivalents.
    """

    fovea: Point | None = None
    laterality: Literal["left", "right"] | None = None
    omitted_vessels: tuple[Point, ...] = ()


@dataclass(frozen=True)
class Review:
    """The review of one image.

    Attributes:
        decision: None until a grader has accepted or excluded the image.
        corrections: `measure` applies them whenever it remeasures.
        revision: Increases with each change, so that a stale browser tab can be refused.
        editor: The grader who last edited a mask or a correction, or "".
        edit_time: When, as ISO 8601 in UTC.
    """

    decision: Decision | None = None
    corrections: Corrections = Corrections()
    revision: int = 0
    editor: str = ""
    edit_time: str = ""

    def get_cells(self) -> dict[str, str]:
        """Return its `REVIEW_COLUMNS`. Without a decision, they name the last editor."""
        cells = ("", "", self.editor, self.edit_time)
        values = vars(self.decision).values() if self.decision else cells
        return dict(zip(REVIEW_COLUMNS, values, strict=True))


class ReviewTable:
    """The table `reviews` of a result directory's database. The caller commits."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._execute(
            """CREATE TABLE IF NOT EXISTS reviews (
                image TEXT NOT NULL,
                sha256 TEXT NOT NULL,  -- of the photograph that was reviewed
                review TEXT NOT NULL,  -- a `Review` as JSON
                PRIMARY KEY (image, sha256)
            ) STRICT"""
        )

    def read_all(self) -> dict[str, Review]:
        """Return the review of each `image` whose present photograph has one."""
        return {image: _parse_review(text) for image, text in self._execute(_SELECT_CURRENT)}

    def read_review(self, image: str) -> Review:
        """Return the review of the present photograph of `image`, which may be empty."""
        row = self._execute(f"{_SELECT_CURRENT} WHERE image = ?", [image]).fetchone()
        return _parse_review(row[1]) if row else Review()

    def write_review(self, image: str, review: Review) -> None:
        """Replace the review of the present photograph of `image`."""
        query = "REPLACE INTO reviews SELECT image, sha256, ? FROM inputs WHERE image = ?"
        self._execute(query, [json.dumps(asdict(review)), image])

    def move_review(self, sha256: str, old_image: str, new_image: str) -> None:
        """Let a review follow its renamed photograph, unless `new_image` has its own."""
        query = "UPDATE OR IGNORE reviews SET image = ? WHERE image = ? AND sha256 = ?"
        self._execute(query, [new_image, old_image, sha256])


def _parse_review(text: str) -> Review:
    content = json.loads(text)
    decision, corrections = content.pop("decision"), content.pop("corrections")
    return Review(
        decision and Decision(**decision),
        Corrections(
            corrections["fovea"] and tuple(corrections["fovea"]),
            corrections["laterality"],
            tuple(map(tuple, corrections["omitted_vessels"])),
        ),
        **content,
    )
