"""The loss, learning rate and time of each step, as a log and as curves."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

_STATUS_STEPS = 50  # over which the displayed loss is averaged


@dataclass
class History:
    """What happened at each step so far. The field names are keys of a checkpoint."""

    losses: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    validation: dict[int, float] = field(default_factory=dict)

    def get_elapsed_seconds(self) -> float:
        """Return the time from the start of the run to the end of its last step."""
        return self.seconds[-1] if self.seconds else 0.0

    def add_steps(self, losses: Sequence[float], rates: Sequence[float], seconds: float) -> None:
        """Append a group of steps that ended `seconds` after the start of the run."""
        start, count = self.get_elapsed_seconds(), len(losses)
        self.losses += losses
        self.rates += rates
        self.seconds += [start + (seconds - start) * (index + 1) / count for index in range(count)]

    def format_status(self) -> str:
        """Return the recent loss and the last validation score, for the progress display."""
        status = f"loss {fmean(self.losses[-_STATUS_STEPS:]):.3f}"
        if self.validation:
            status += f", validation Dice {self.validation[max(self.validation)]:.3f}"
        return status

    def build_rows(self, interval: int) -> list[dict[str, Any]]:
        """Return the rows of `log.csv`: one for every `interval` steps, and for each validation."""
        step_count = len(self.losses)
        ends = sorted({*range(interval, step_count, interval), *self.validation, step_count})
        scores = {step: round(score, 5) for step, score in self.validation.items()}
        return [
            {
                "step": end,
                "seconds": round(self.seconds[end - 1], 1),
                "rate": float(f"{self.rates[end - 1]:.4g}"),
                "loss": round(fmean(self.losses[start:end]), 5),
                "validation_dice": scores.get(end),
            }
            for start, end in zip([0, *ends], ends, strict=False)
        ]


def plot_curves(rows: Sequence[dict[str, Any]]) -> bytes:
    """Return a PNG of the loss and the validation Dice in `rows`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    titles = {"loss": "Training loss", "validation_dice": "Validation Dice, in the frame, at 0.5"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        points = [row for row in rows if row[column] is not None]
        axes.plot([row["step"] for row in points], [row[column] for row in points], ".-")
        axes.set(xlabel="Step", title=title if points else "No validation images")
        axes.grid(alpha=0.3)
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()
