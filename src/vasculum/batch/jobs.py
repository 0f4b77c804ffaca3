"""What passes between a run and its workers. Workers only read; the run alone writes."""

from dataclasses import dataclass, field
from pathlib import Path

from vasculum.batch.records import GridInputs
from vasculum.batch.reviews import Corrections


@dataclass(frozen=True)
class WorkerConfig:
    """What all jobs of a run share. `models` has the name or path, and version, by output."""

    models: dict[str, tuple[str, str]]
    device: str
    thread_count: int


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """The work on one image.

    Attributes:
        source_path: The photograph.
        layers: The layers to encode.
        supplied_paths: Masks from `--masks`, by output name. They replace predicted ones.
        edited_paths: Masks that the user edited in the result directory, which replace both.
        is_measured: Whether to measure the image.
        with_segments: Whether the measurements include a row for each segment.
        width_method: As in `MeasurementOptions`.
        grid: What sizes the ETDRS grid; None to measure no regions.
        show_unmasked: Whether the overlay shows a photograph that may contain text.
        warnings: Reasons to flag the measurements that the run already knows of.
        corrections: A grader's, which the measurements follow.
    """

    source_path: Path
    layers: tuple[str, ...]
    supplied_paths: dict[str, Path] = field(default_factory=dict)
    edited_paths: dict[str, Path] = field(default_factory=dict)
    is_measured: bool = False
    with_segments: bool = False
    width_method: str | None = None
    grid: GridInputs | None = None
    show_unmasked: bool = False
    warnings: tuple[str, ...] = ()
    corrections: Corrections = field(default_factory=Corrections)


@dataclass(frozen=True)
class JobResult:
    """The result for one image.

    Attributes:
        status: `ok`, `flagged` or `failed`.
        message: The `Reason` why it is not ok.
        pngs: The encoded files by layer.
        source_sha256: The checksum of the file that was decoded.
        may_contain_text: Whether burned-in text could be visible in the field of view.
        features: As `ImageFeatures.pack` returns them.
        segments: Likewise.
    """

    status: str
    message: str = ""
    pngs: dict[str, bytes] = field(default_factory=dict)
    source_sha256: str = ""
    may_contain_text: bool = False
    features: bytes = b""
    segments: bytes = b""
