"""The changes that the page can request. Coordinates are pixels, from the first pixel's center."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

type Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
type Point = tuple[Coordinate, Coordinate]


class RefusalError(Exception):
    """A request that cannot be fulfilled. Its message is shown to the grader."""


class DecisionChange(BaseModel):
    """Accepts or excludes the image. A `verdict` of None makes it unchecked again."""

    type: Literal["decision"]
    verdict: Literal["accepted", "excluded"] | None
    reason: str = Field("", max_length=500)


class VesselChange(BaseModel):
    """Swaps the class of the vessel within `tolerance` of `point`, deletes it, or omits it.

    With `is_single_segment`, a swap or a deletion stops at the nearest junctions.
    """

    type: Literal["swap", "delete", "omit"]
    point: Point
    tolerance: float = Field(gt=0, le=1e4)
    is_single_segment: bool = False


class StrokeChange(BaseModel):
    """Paints along `points` with a round brush."""

    type: Literal["stroke"]
    paint: Literal["artery", "vein", "background"]
    points: list[Point] = Field(min_length=1)
    diameter: int = Field(ge=1, le=1000)


class EllipseChange(BaseModel):
    """Replaces the mask `name` with the ellipse in `box`: left, top, right and bottom."""

    type: Literal["ellipse"]
    name: Literal["disc", "cup"]
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class FoveaChange(BaseModel):
    """Moves the fovea."""

    type: Literal["fovea"]
    point: Point


class LateralityChange(BaseModel):
    """Sets the laterality. None leaves it to the metadata, the DICOM header and the image."""

    type: Literal["laterality"]
    laterality: Literal["left", "right"] | None


class HistoryChange(BaseModel):
    """Undoes or redoes an edit, or resets the image to the model's result."""

    type: Literal["undo", "redo", "reset"]


type Edit = VesselChange | StrokeChange | EllipseChange | FoveaChange | LateralityChange


class ImageRequest(BaseModel):
    """Names a row of the result directory."""

    image: str


class ChangeRequest(ImageRequest):
    """A change to the image as it was at `revision`."""

    revision: str
    change: DecisionChange | HistoryChange | Edit = Field(discriminator="type")
