"""The papers' figures: ROC curves, error images, and masks and crops side by side."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from vasculum.evaluation.formatting import Record, format_protocol, list_scored_records
from vasculum.metrics import auc
from vasculum.metrics.overlap import compute_confusion
from vasculum.transforms.image import FundusImage
from vasculum.utils.filesystem import atomic_path, write_atomic
from vasculum.utils.system import subsample_evenly
from vasculum.visualization import downscale_image, encode_png, mask_background

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Window = tuple[slice, slice]
type Color = tuple[int, int, int]

_ERROR_DIRECTORY, _SUMMARY_FILES = "errors", ("roc.png", "crops.png", "masks.png")
FIGURE_PATHS = (_ERROR_DIRECTORY, *_SUMMARY_FILES)

_WHITE, _RED, _GREEN = (255, 255, 255), (255, 0, 0), (0, 255, 0)
_ERROR_COLORS = {"TP": _WHITE, "FP": _RED, "FN": (0, 0, 255), "TN": (0, 0, 0)}
_THUMBNAIL_IMAGE_COUNT, _THUMBNAIL_SIZE = 4, 400
_MAX_BLANK_RANGE = 32  # gray levels of sensor noise in a background that shows nothing
_CROPS_LEGEND = "white: true positive, red: false positive, blue: false negative"
_MASKS_LEGEND = "red box: most false positives, green box: most false negatives"


class Thumbnails(NamedTuple):
    """One image's RGB panels in `crops.png` and in `masks.png`."""

    crops: list[np.ndarray]
    masks: list[np.ndarray]


def draw_error_image(mask: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) uint8 with a color each for true and false positives and negatives."""
    palette = np.array([_ERROR_COLORS[key] for key in ("TN", "FP", "FN", "TP")], np.uint8)
    return palette.take(mask.view(np.uint8) + 2 * label.view(np.uint8), axis=0)


def get_error_directory_name(source_name: str) -> str:
    """Return the name of the directory that holds a prediction source's error images."""
    return re.sub(r"[^\w ()+-]", "_", source_name)


class FigureWriter:
    """Writes an evaluation's figures into `directory`. It holds no state that workers change."""

    def __init__(
        self, directory: Path, example_names: Sequence[str], source_names: Sequence[str]
    ) -> None:
        self._directory, self._source_names = directory, source_names
        self._example_names = example_names
        self._thumbnail_names = set(subsample_evenly(example_names, _THUMBNAIL_IMAGE_COUNT))

    def draw_image(
        self,
        name: str,
        image: FundusImage,
        fov_mask: np.ndarray,
        label: np.ndarray,
        masks: Sequence[np.ndarray],
    ) -> Thumbnails | None:
        """Write the error image of each source's mask, and return thumbnails for a few images.

        Args:
            name: The example's name.
            image: Shown only inside its field of view, and not at all if that may contain text.
            fov_mask: The (H, W) boolean field of view in which it was scored.
            label: The (H, W) boolean foreground.
            masks: One (H, W) boolean mask for each source.
        """
        legends = [_draw_legend(compute_confusion(mask, label), label.shape[1]) for mask in masks]
        if not _has_blank_background(image):  # false positives would trace any text in it
            masks = [mask & image.fov_mask for mask in masks]
        for path, mask, legend in zip(self._list_error_paths(name), masks, legends, strict=True):
            write_atomic(path, encode_png(np.vstack([draw_error_image(mask, label), legend])))
        if name not in self._thumbnail_names:
            return None
        # A data set's own mask may take in text that the detected field leaves out.
        visible = np.zeros_like(fov_mask) if image.may_contain_text else fov_mask & image.fov_mask
        rgb = mask_background(image.rgb, visible)
        return Thumbnails(_draw_crops(rgb, label, masks), _draw_masks(rgb, label, masks))

    def draw_summary(
        self,
        evaluation: Record,
        histograms: Sequence[np.ndarray | None],
        thumbnails: Mapping[str, Thumbnails],
    ) -> None:
        """Write the figures over all images, and delete those left by an earlier evaluation.

        Args:
            evaluation: The content of `scores.json`.
            histograms: Each source's pooled probabilities inside the field of view.
            thumbnails: What `draw_image` returned, by example name; empty if it was never called.
        """
        from matplotlib import rc_context

        caption, names, current = format_protocol(evaluation), self._source_names, set()
        with rc_context({"text.parse_math": False}):  # a $ in a name stays a $
            if "auc" in evaluation["fov"]["pooled"]:
                current.add(
                    self._save_figure(_plot_roc(evaluation, histograms), caption, "roc.png")
                )
            if thumbnails:
                crops = {name: each.crops for name, each in thumbnails.items()}
                figure = _plot_grid(crops, ["photograph", "its box", "label", "its box", *names])
                current.add(self._save_figure(figure, f"{_CROPS_LEGEND}. {caption}", "crops.png"))
                masks = {name: each.masks for name, each in thumbnails.items()}
                figure = _plot_grid(masks, ["photograph", "label", *names])
                current.add(self._save_figure(figure, f"{_MASKS_LEGEND}. {caption}", "masks.png"))
                current.update(*map(self._list_error_paths, self._example_names))
        existing = {self._directory / name for name in _SUMMARY_FILES}
        existing.update((self._directory / _ERROR_DIRECTORY).glob("*/**/*.png"))
        # By identity, since a file system may store a name in another case or Unicode form.
        current_inodes = {path.stat().st_ino for path in current}
        for path in existing - current:
            if path.is_file() and path.stat().st_ino not in current_inodes:
                path.unlink()

    def _list_error_paths(self, example_name: str) -> list[Path]:
        root = self._directory / _ERROR_DIRECTORY
        directories = map(get_error_directory_name, self._source_names)
        return [root / directory / f"{example_name}.png" for directory in directories]

    def _save_figure(self, figure: Figure, caption: str, file_name: str) -> Path:
        figure.supxlabel(textwrap.fill(caption, int(17 * figure.get_figwidth())), fontsize=7)
        with atomic_path(path := self._directory / file_name) as temporary_path:
            figure.savefig(temporary_path, format="png", dpi=150)
        return path


def _has_blank_background(image: FundusImage) -> bool:
    """Tell whether the image is uniform outside its field of view and that field's soft edge."""
    kernel = np.ones((1 + int(0.04 * image.fov.diameter),) * 2, np.uint8)
    background = 1 - cv2.dilate(image.fov_mask.view(np.uint8), kernel)
    gray = cv2.cvtColor(image.rgb, cv2.COLOR_RGB2GRAY)
    min_value, max_value, *_ = cv2.minMaxLoc(gray, background)
    return max_value - min_value <= _MAX_BLANK_RANGE


def _create_figure(width_inches: float, height_inches: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def _plot_grid(rows: Mapping[str, list[np.ndarray]], titles: list[str]) -> Figure:
    figure = _create_figure(2.2 * len(titles), 2.2 * len(rows) + 0.9)
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for row, (name, panels) in zip(grid, rows.items(), strict=True):
        for axes, panel in zip(row, panels, strict=True):
            axes.imshow(panel, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(name)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=10)
    return figure


def _plot_roc(evaluation: Record, histograms: Sequence[np.ndarray | None]) -> Figure:
    figure = _create_figure(6, 6.2)
    axes = figure.subplots()
    # Labels start with a space, since matplotlib hides those that start with an underscore.
    for record, histogram in zip(list_scored_records(evaluation), histograms, strict=True):
        metrics = record["fov"]["pooled"]
        if histogram is not None and metrics["auc"] is not None:
            rates = (np.append(0, each / each[-1]) for each in auc.accumulate_positives(histogram))
            axes.plot(*rates, label=f" {record['name']}: AUC {metrics['auc']:.4f}")
        elif None not in (metrics["specificity"], metrics["sensitivity"]):
            point = 1 - metrics["specificity"], metrics["sensitivity"]
            axes.plot(*point, "o", label=f" {record['name']}: binary masks")
    axes.set(xlim=(0, 1), ylim=(0, 1.005), xlabel="1 − specificity", ylabel="Sensitivity")
    if axes.lines:
        axes.legend(loc="lower right", title="Pooled inside the field of view")
    axes.grid(alpha=0.3)
    return figure


def _draw_legend(counts: np.ndarray, width: int) -> np.ndarray:
    strip = np.full((50, 1200, 3), 200, np.uint8)
    for index, ((key, color), count) in enumerate(zip(_ERROR_COLORS.items(), counts, strict=True)):
        left = 10 + 250 * index
        cv2.rectangle(strip, (left, 10), (left + 30, 40), color, cv2.FILLED)
        cv2.putText(strip, f"{key} {count}", (left + 38, 34), 0, 0.8, (0, 0, 0), 1, cv2.LINE_AA)
    cv2.putText(strip, "whole image", (1020, 34), 0, 0.8, (0, 0, 0), 1, cv2.LINE_AA)
    return cv2.resize(strip, (width, max(1, width // 24)), interpolation=cv2.INTER_AREA)


def _draw_crops(
    rgb: np.ndarray, label: np.ndarray, masks: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the image with a box around the most false negatives, and everything in that box."""
    miss_counts = np.array([label & ~mask for mask in masks]).sum(axis=0, dtype=np.uint8)
    window = _find_densest_window(miss_counts)
    return [
        _draw_thumbnail(rgb, [(window, _WHITE)]),
        rgb[window].copy(),
        _draw_thumbnail(draw_error_image(label, label), [(window, _GREEN)]),
        *(draw_error_image(mask[window], label[window]) for mask in (label, *masks)),
    ]


def _draw_masks(
    rgb: np.ndarray, label: np.ndarray, masks: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the image, the label, and each mask with boxes around its densest errors."""
    panels = [_draw_thumbnail(rgb), _draw_thumbnail(draw_error_image(label, label))]
    for mask in masks:
        boxes = [
            (_find_densest_window(errors.view(np.uint8)), color)
            for errors, color in ((mask & ~label, _RED), (label & ~mask, _GREEN))
            if errors.any()
        ]
        panels.append(_draw_thumbnail(draw_error_image(mask, mask), boxes))
    return panels


def _find_densest_window(counts: np.ndarray) -> Window:
    size = max(2, min(counts.shape) // 5)
    density = cv2.boxFilter(counts, cv2.CV_32F, (size, size), anchor=(0, 0))[:-size, :-size]
    top, left = map(int, np.unravel_index(density.argmax(), density.shape))
    return slice(top, top + size), slice(left, left + size)


def _draw_thumbnail(rgb: np.ndarray, boxes: Sequence[tuple[Window, Color]] = ()) -> np.ndarray:
    canvas, thickness = rgb.copy(), 1 + min(rgb.shape[:2]) // 200
    for (rows, columns), color in boxes:
        corners = (columns.start, rows.start), (columns.stop, rows.stop)
        cv2.rectangle(canvas, *corners, color, thickness)
    return downscale_image(canvas, _THUMBNAIL_SIZE)
