"""Counts what each step removed, as a table and as a flow diagram."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from vasculum.errors import format_count
from vasculum.summary.exclusions import FlowStep
from vasculum.summary.records import Column, ImageRecord, Table


class Counts(NamedTuple):
    """Numbers of photographs, and of the eyes and the participants that they show."""

    photographs: int
    eyes: int
    participants: int

    def __str__(self) -> str:
        nouns = (name.removesuffix("s") for name in self._fields)
        return ", ".join(map(format_count, self, nouns, strict=True))


class FlowRow(NamedTuple):
    """What a step removed, and what remained after it."""

    step: FlowStep
    removed: Counts
    remaining: Counts


_COLUMNS = (
    Column("step", "text", "The step's code; `all` is the start"),
    Column("description", "text", "What the photographs that it removed were"),
    Column("photographs_removed", "integer", "Each counts at the first step that applies", "count"),
    Column("eyes_removed", "integer", "Eyes that lost their last photograph", "count"),
    Column("participants_removed", "integer", "Participants who lost their last one", "count"),
    Column("photographs", "integer", "Photographs that remain", "count"),
    Column("eyes", "integer", "Eyes of known laterality that remain, once for all visits", "count"),
    Column("participants", "integer", "Participants who remain, once for all visits", "count"),
)
_BOX_WIDTH, _BOX_HEIGHT, _ROW_HEIGHT, _MARGIN, _BRANCH_X = 460, 48, 62, 10, 290


def count_flow(records: Iterable[ImageRecord], steps: Sequence[FlowStep]) -> list[FlowRow]:
    """Return a row for the start, and one for each of `steps`."""
    step_indices = {step.code: index for index, step in enumerate(steps)} | {"": len(steps)}
    # For each photograph, eye and participant, the index of the step that removes the last of it.
    photographs, eyes, participants = [], dict[tuple[str, str], int](), dict[str, int]()
    for record in records:
        photographs.append(index := step_indices[record.exclusion])
        if participant := record.participant:
            participants[participant] = max(index, participants.get(participant, 0))
            if record.eye:
                eyes[participant, record.eye] = max(index, eyes.get((participant, record.eye), 0))
    counters = [Counter(each) for each in (photographs, eyes.values(), participants.values())]
    remaining = Counts(*(counter.total() for counter in counters))
    rows = [FlowRow(FlowStep("all", "in the result directory"), Counts(0, 0, 0), remaining)]
    for index, step in enumerate(steps):
        removed = Counts(*(counter[index] for counter in counters))
        remaining = Counts(*(a - b for a, b in zip(remaining, removed, strict=True)))
        rows.append(FlowRow(step, removed, remaining))
    return rows


def build_flow_table(flow: Iterable[FlowRow]) -> Table:
    """Return the table of `flow.csv`."""
    return Table(_COLUMNS, [(*row.step, *row.removed, *row.remaining) for row in flow])


def draw_flow_diagram(exclusions: Sequence[FlowRow], selections: Sequence[FlowRow]) -> str:
    """Return the flow as SVG, without the steps that removed nothing.

    Args:
        exclusions: The start, and the exclusion steps.
        selections: The steps that choose among usable photographs and eyes.
    """
    boxes = [(_MARGIN, "All photographs", exclusions[0].remaining)]
    for rows, prefix, title in [
        (exclusions, "Excluded", "Usable"),
        (selections, "Not used", "Analyzed"),
    ]:
        boxes += [
            (_BRANCH_X, f"{prefix}: {row.step.description}", row.removed)
            for row in rows
            if row.removed.photographs
        ]
        boxes.append((_MARGIN, title, rows[-1].remaining))

    elements, trunk_x, trunk_y = [], _MARGIN + _BOX_WIDTH // 2, None
    for index, (x, title, counts) in enumerate(boxes):
        y, center_x = _MARGIN + index * _ROW_HEIGHT, x + _BOX_WIDTH // 2
        if x == _BRANCH_X:
            elements.append(_draw_arrow(f"M{trunk_x} {y + _BOX_HEIGHT // 2}H{x}"))
        else:
            if trunk_y:
                elements.append(_draw_arrow(f"M{trunk_x} {trunk_y}V{y}"))
            trunk_y = y + _BOX_HEIGHT
        elements += [
            f'<rect x="{x}" y="{y}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" fill="white" '
            'stroke="black"/>',
            f'<text x="{center_x}" y="{y + 20}" font-weight="bold">{escape(title)}</text>',
            f'<text x="{center_x}" y="{y + 38}">{counts}</text>',
        ]
    width, height = _BRANCH_X + _BOX_WIDTH + _MARGIN, len(boxes) * _ROW_HEIGHT + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Arial, sans-serif" font-size="12" '
            'text-anchor="middle">',
            '<marker id="arrow" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto">'
            '<path d="M0 0L8 4L0 8z"/></marker>',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *elements,
            "</svg>\n",
        ]
    )


def _draw_arrow(path: str) -> str:
    return f'<path d="{path}" stroke="black" marker-end="url(#arrow)"/>'
