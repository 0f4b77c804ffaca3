"""Assigns examples to parts: from a user's split table, and by the validation cut."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from vasculum.datasets.name_index import normalize_integer
from vasculum.datasets.records import PARTS, Dataset, Example
from vasculum.datasets.tables import index_examples, is_empty_cell
from vasculum.errors import UsageError, format_errors
from vasculum.io.tabular import IMAGE_SYNONYMS, read_table
from vasculum.utils.filesystem import hash_bytes

logger = logging.getLogger(__name__)

_MAX_VALIDATION_GROUPS = 20  # of one data set: more would only slow a run down
_COLUMN_SYNONYMS = {
    "image": IMAGE_SYNONYMS,
    "part": r"split|set|subset|partition",
    "person": r"(person|patient|subject|participant|case)(id|no|nr|number|code)?|pid",
}


def apply_split_table(datasets: Sequence[Dataset], table: Path) -> list[Dataset]:
    """Keep the examples that `table` lists, each with the part and the person that it gives.

    Raises:
        UsageError: If a row is invalid or ambiguous, or a person is in two parts.
    """
    examples = [example for dataset in datasets for example in dataset.examples]
    listed = _assign_pseudonyms(_read_split_table(table, examples))
    if unlisted_count := len(examples) - len(listed):
        logger.info(f"{table} does not list {unlisted_count} of the images; they are left out.")
    by_key = {(example.dataset, example.name): example for example in listed}
    return [
        replace(
            dataset,
            examples=tuple(
                filter(None, (by_key.get((e.dataset, e.name)) for e in dataset.examples))
            ),
            split=f"from {table.name}",
        )
        for dataset in datasets
    ]


def assign_validation_split(examples: Sequence[Example], fraction: float) -> list[Example]:
    """Mark a `fraction` of one data set's people for validation, unless some already are.

    The choice depends on no seed, and not on the order of `examples`. At most 20 people are
    chosen, and none from fewer than three. Examples without a part are marked for training.
    """
    groups = sorted({e.group for e in examples}, key=lambda g: hash_bytes(ascii(g).encode()))
    count = min(max(1, round(fraction * len(groups))), _MAX_VALIDATION_GROUPS, len(groups) - 1)
    if fraction == 0 or len(groups) < 3 or any(e.part == "validation" for e in examples):
        count = 0
    held_out = set(groups[:count])
    return [
        replace(e, part="validation" if e.group in held_out else e.part or "train")
        for e in examples
    ]


def _read_split_table(table: Path, examples: Sequence[Example]) -> list[Example]:
    """Return the listed examples, with their `part` and `person_id`."""
    rows = list(read_table(table, ["image", "part"], _COLUMN_SYNONYMS))
    person_ids = _unify_person_ids([row.get("person", "") for _, row in rows])
    index, listed = index_examples(examples), dict[tuple[str, str], Example]()
    errors, has_people = [], any(person_ids)
    for (line, row), person_id in zip(rows, person_ids, strict=True):
        matches, part = index.look_up(row["image"]), PARTS.get(row["part"].lower())
        location = f"line {line}: {row['image']!r}"
        if len(matches) != 1:
            errors.append(f"{location} names {'several images' if matches else 'no image'}")
        elif part is None:
            errors.append(f"{location} has the part {row['part']!r}; use train, validation or test")
        elif person_id is None and has_people:
            errors.append(f"{location} has no person, though other rows have")
        else:
            example = replace(matches[0], part=part, person_id=person_id)
            if listed.setdefault((example.dataset, example.name), example) != example:
                errors.append(f"{location} is listed twice, with different values")
    if errors := errors + _find_split_people(list(listed.values())):
        raise UsageError(format_errors(f"Invalid split table {table}:", errors))
    columns = set(rows[0][1]) - {"image", "part", ""} if rows else set()
    if columns and "person" not in columns:
        logger.warning(f"{table} has no column named person; unused: {', '.join(sorted(columns))}.")
    return list(listed.values())


def _unify_person_ids(cells: Sequence[str]) -> list[str | None]:
    """Return one identifier for all spellings of a person, such as `012`, `12` and `12.0`."""
    spellings = [" ".join(normalize("NFKC", cell).casefold().split()) for cell in cells]
    spellings = [normalize_integer(each) if each.isdecimal() else each for each in spellings]
    # The validation cut hashes the identifier, so a table that only has `12.0` keeps that spelling.
    by_key = {normalize_integer(each): each for each in sorted(set(spellings), reverse=True)}
    return [None if is_empty_cell(each) else by_key[normalize_integer(each)] for each in spellings]


def _assign_pseudonyms(examples: Sequence[Example]) -> list[Example]:
    """Number people in the order of their images' names, which reveals nothing of their ids."""
    ordered = sorted(examples, key=lambda example: (example.dataset, example.name))
    person_ids = dict.fromkeys(example.person_id for example in ordered if example.person_id)
    pseudonyms = {each: f"person-{number}" for number, each in enumerate(person_ids, 1)}
    return [replace(e, person=pseudonyms[e.person_id]) if e.person_id else e for e in examples]


def _find_split_people(examples: Sequence[Example]) -> list[str]:
    """Return an error for each person who is in more than one part."""
    parts_by_person = defaultdict(set)
    for example in examples:
        if example.person_id or example.person:
            parts_by_person[example.group].add(str(example.part))
    return [
        f"the person {person!r} is in both {' and '.join(sorted(parts))}"
        for person, parts in parts_by_person.items()
        if len(parts) > 1
    ]
