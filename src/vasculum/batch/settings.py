"""The arguments of a batch run. `vasculum.segment` and `vasculum.measure` describe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vasculum.models.repository import ModelBundle
from vasculum.morphometry.options import MeasurementOptions


@dataclass(frozen=True, kw_only=True)
class MeasurementSettings:
    """What `measure` takes beyond `segment`."""

    masks_directory: Path | None
    metadata_path: Path | None
    options: MeasurementOptions


@dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """What a run writes, and where it computes.

    Attributes:
        bundles: The model of each output.
        masks: The names of the mask outputs to write.
        measurement: None to segment only.
    """

    bundles: Mapping[str, ModelBundle]
    masks: tuple[str, ...]
    measurement: MeasurementSettings | None = None
    probability: bool
    overlay: bool
    show_unmasked: bool
    overwrite: bool
    forget_missing: bool
    forget_unreachable: bool
    device: str
    workers: int | None
    scheduler: str | None
    allow_insecure_scheduler: bool

    @property
    def layers(self) -> tuple[str, ...]:
        """The requested layers."""
        flags = {"probability": self.probability, "overlay": self.overlay}
        return (*self.masks, *(layer for layer, is_requested in flags.items() if is_requested))
