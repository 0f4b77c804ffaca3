"""The records that every data set is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from vasculum.datasets.labels import DEFAULT_FORMAT, LabelFormat, Shape, read_mask_label
from vasculum.transforms.image import FundusImage, load_image

Part = Literal["train", "validation", "test"]
PARTS: dict[str, Part] = {  # by each accepted spelling
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}

# A mask's file, a keypoint as x + iy, or a scalar.
type Label = Path | complex | float


@dataclass(frozen=True)
class Example:
    """One image and its labels.

    Attributes:
        dataset: The name of its data set.
        name: Unique in the data set, without a suffix; it may contain subdirectories.
        labels: By output name. An output for which this image was not labelled is absent.
        second_labels: A second observer's labels, by output name.
        fov_path: The data set's own mask of the field of view.
        part: None in a directory without a split, where it serves training and scoring alike.
        person: A pseudonym that is safe to write to a file.
        errors: Missing or ambiguous files. They are raised only if the example is used.
        label_formats: The data set's own encodings, by output name.
        person_id: The split table's identifier behind `person`. It must never be written.
    """

    dataset: str
    name: str
    image_path: Path
    labels: Mapping[str, Label]
    second_labels: Mapping[str, Label] = field(default_factory=dict)
    fov_path: Path | None = None
    part: Part | None = None
    person: str | None = None
    errors: tuple[str, ...] = ()
    label_formats: Mapping[str, LabelFormat] = field(default_factory=dict)
    person_id: str | None = field(default=None, repr=False)

    @property
    def group(self) -> str:
        """The unit of splitting and resampling: the person, or else the image. Never written."""
        return self.person_id or self.person or self.name

    def __hash__(self) -> int:
        return hash((self.dataset, self.name))

    def load_image(self) -> FundusImage:
        """Decode the image, or raise `ImageError`."""
        return load_image(self.image_path)

    def get_label_format(self, name: str) -> LabelFormat:
        """Return how the label of the output `name` is stored."""
        return self.label_formats.get(name, DEFAULT_FORMAT)

    def read_label(self, name: str, shape: Shape) -> Any:
        """Return the value of the output `name` for an image of `shape`, or raise `ImageError`."""
        label = self.labels[name]
        if isinstance(label, Path):
            return read_mask_label(label, name, shape, self.get_label_format(name))
        return label


@dataclass(frozen=True)
class Dataset:
    """Examples, with what a report must state about them.

    Attributes:
        outputs: The names of the outputs that it has labels for, the default one first.
        layout: The expected directory layout, for error messages.
        split: Where the examples' parts come from.
        errors: Label files that belong to no example.
        other_names: The directory's images that are not among `examples`, as in another part.
        unlabelled_count: The images of the selected parts that have no label in `outputs`.
    """

    name: str
    examples: tuple[Example, ...]
    outputs: list[str]
    layout: str
    split: str
    annotator: str
    terms: str = "not stated"
    credit: str = ""
    errors: tuple[str, ...] = ()
    other_names: tuple[str, ...] = ()
    unlabelled_count: int = 0
