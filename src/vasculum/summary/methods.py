"""Writes `methods.md` from what the result directory records."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tabulate import tabulate

from vasculum.errors import format_count
from vasculum.models.card import ModelCard
from vasculum.models.repository import list_bundled_models, open_bundle
from vasculum.reasons import FLAG_CODES
from vasculum.summary.flow import FlowRow
from vasculum.summary.records import ImageRecord, Study, SummarySettings
from vasculum.summary.selection import EYE_RULES, PHOTOGRAPH_RULES, Observation
from vasculum.version import __version__

logger = logging.getLogger(__name__)

_MEASURES_TEXT = (
    "The central retinal artery and vein equivalents (CRAE, CRVE) and their ratio (AVR) were "
    "computed with Knudtson's formula [1], from the four widest arteries and veins around the "
    "disc, and from the six widest in zone B, 0.5 to 1 disc diameter from its margin. Tortuosity "
    "was the weighted harmonic mean of the ratio of arc length to chord length [2] between the "
    "vessels' inflections. Vessel density and the box-counting fractal dimension were measured in "
    "the whole field, and in the circle around the fovea through the disc's center."
)
_REFERENCES = (
    "Knudtson et al. (2003), Curr Eye Res 27(3):143-149.",
    "Hart et al. (1999), Int J Med Inform 53:239-252.",
)
_WIDTH_METHODS = {
    "mask": "between the edges of the vessel mask",
    "image": "from intensity profiles across the vessels in the photograph",
}
_SCALE_SOURCES = {
    "option": "one pixel size for the camera",
    "metadata": "each photograph's stated pixel size",
    "dicom": "the pixel spacing in the DICOM header",
    "axial_length": "a pixel size corrected for the eye's axial length",
    "disc_diameter": "an assumed optic disc diameter",
}


def format_methods(
    study: Study,
    settings: SummarySettings,
    model_names: Mapping[str, str],
    exclusions: Sequence[FlowRow],
    eyes: Sequence[Observation],
    participants: Sequence[Observation],
) -> str:
    """Return the Markdown of `methods.md`, and warn if the photographs were measured differently.

    Args:
        study: After the exclusions.
        settings: The options.
        model_names: The name of each model by its version, as far as the directory records it.
        exclusions: The start of the flow, and its exclusion steps.
        eyes: The rows of `eyes.csv`.
        participants: The rows of `participants.csv`.
    """
    records = [record for eye in eyes for record in eye.records]
    software, credits = _describe_software(records, model_names)
    sentences = [
        software,
        *(
            f"Widths were measured {_WIDTH_METHODS[method]}."
            for method in sorted({record.width_method for record in records})
        ),
        _MEASURES_TEXT,
        _describe_units(records),
        _describe_exclusions(exclusions, records),
        _describe_selection(study, settings, participants),
    ]
    availability = [
        (f"`{name}`", *(_count_values(rows, index) for rows in (eyes, participants)))
        for index, name in enumerate(study.measures)
    ]
    headers = ["Measure", f"eyes.csv ({len(eyes):,})", f"participants.csv ({len(participants):,})"]
    sections = [
        "# Methods",
        " ".join(sentences),
        "## References",
        "\n".join(f"{number}. {text}" for number, text in enumerate(_REFERENCES, 1)),
        "## Rows with a value",
        tabulate(availability, headers, "github", intfmt=","),
        "## Settings",
        "\n".join(
            f"- {name}: {_escape_markdown(value)}"
            for name, value in _list_settings(study, settings)
        ),
    ]
    if flags := _count_flags(study.records):
        table = tabulate(flags, ["Flag", "Photographs", "Meaning"], "github", intfmt=",")
        sections += ["## Flags of the photographs that a plausibility check excluded", table]
    if credits:
        sections += ["## Training data of the models", "\n".join(f"- {each}" for each in credits)]
    return "\n\n".join(sections) + "\n"


def _describe_software(
    records: Iterable[ImageRecord], model_names: Mapping[str, str]
) -> tuple[str, list[str]]:
    """Return the sentences on versions, models and the user's masks, and the data sets' credits."""
    methods, outputs_by_version, mask_counts = set(), dict[str, dict[str, None]](), Counter[str]()
    for provenance in filter(None, (record.provenance for record in records)):
        methods.add(provenance.method_version)
        mask_counts.update({origin.kind for origin in provenance.origins.values()})
        for name, origin in provenance.origins.items():
            if origin.kind == "predicted":
                outputs_by_version.setdefault(origin.version, {})[name] = None
    output_counts = Counter(name for names in outputs_by_version.values() for name in names)
    if len(methods) > 1 or any(count > 1 for count in output_counts.values()):
        logger.warning(
            "The photographs were measured with different models or method versions, so their "
            "values may not be comparable. Repeat vasculum measure on all of them with --overwrite."
        )

    cards: dict[str, ModelCard] = {}
    for bundle in map(open_bundle, (f"bundled:{name}" for name in list_bundled_models())):
        cards.setdefault(bundle.version, bundle.card)
    names = {version: card.name for version, card in cards.items()} | dict(model_names)
    models = [
        f"{_escape_markdown(names.get(version, 'a model'))} (version {version}) for "
        f"{_join_phrases(list(outputs))}"
        for version, outputs in outputs_by_version.items()
    ]
    versions = _join_phrases([str(version) for version in sorted(methods)]) or "none"
    text = (
        f"Fundus photographs were analyzed with vasculum (measurement method {versions}; "
        f"summarized with version {__version__})"
    )
    text += f", using the neural network {'; and '.join(models)}." if models else "."
    for kind, phrase in [("supplied", "supplied separately"), ("edited", "corrected manually")]:
        if mask_counts[kind]:
            text += f" Masks were {phrase} for {format_count(mask_counts[kind], 'photograph')}."
    credits = {
        f"{data.name}: {data.credit}": None
        for version in outputs_by_version
        if version in cards
        for data in cards[version].data
    }
    return text, list(credits)


def _describe_units(records: Iterable[ImageRecord]) -> str:
    text = "Lengths are given in optic disc diameters"
    if sources := sorted({record.scale_source for record in records} - {""}):
        phrases = [_SCALE_SOURCES[source] for source in sources]
        return f"{text}, and in micrometers from {' or '.join(phrases)}."
    return f"{text}."


def _describe_exclusions(flow: Sequence[FlowRow], used: Iterable[ImageRecord]) -> str:
    start, end = flow[0].remaining, flow[-1].remaining
    text = (
        f"Of {format_count(start.photographs, 'photograph')} of "
        f"{format_count(start.participants, 'participant')}, "
    )
    phrases = [
        f"{count:,} that {'was' if count == 1 else 'were'} {row.step.description}"
        for row in flow
        if (count := row.removed.photographs)
    ]
    if phrases:
        text += (
            f"we excluded, in this order, {_join_phrases(phrases)}, which left "
            f"{format_count(end.photographs, 'photograph')} of {format_count(end.eyes, 'eye')} of "
            f"{format_count(end.participants, 'participant')}."
        )
    else:
        text += "none was excluded."
    flagged = [record for record in used if record.status == "flagged"]
    if flagged:
        accepted_count = sum(record.verdict == "accepted" for record in flagged)
        text += (
            f" We retained {format_count(len(flagged), 'photograph')} despite an automatic flag, "
            f"{accepted_count:,} of them after review."
        )
    return text


def _describe_selection(
    study: Study, settings: SummarySettings, participants: Sequence[Observation]
) -> str:
    text = (
        f"Each eye was represented by {PHOTOGRAPH_RULES[settings.photograph_rule]}, and each "
        f"participant by {EYE_RULES[settings.eye_rule]}."
    )
    if study.visit_title and settings.eye_rule != "mean":
        text += (
            " The same eye was used at every visit, and an eye with more usable visits took "
            "precedence."
        )
    count = format_count(len({each.participant for each in participants}), "participant")
    visits = f" at {format_count(len(participants), 'visit')}" if study.visit_title else ""
    return f"{text} The analysis included {count}{visits}."


def _list_settings(study: Study, settings: SummarySettings) -> list[tuple[str, str]]:
    values = {
        "participant-column": study.participant_title,
        "visit-column": study.visit_title,
        "photograph-rule": settings.photograph_rule,
        "eye-rule": settings.eye_rule,
        "exclude": ", ".join(path.name for path in settings.exclusion_paths),
        "keep-flagged": "yes" if settings.keep_flagged else "no",
        "min-quality": "the model's threshold"
        if settings.min_quality is None
        else f"{settings.min_quality:g}",
        "centering": settings.centering or "any",
    }
    return [(f"`--{name}`", value or "none") for name, value in values.items()]


def _count_flags(records: Iterable[ImageRecord]) -> list[tuple[str, int, str]]:
    flagged = (record for record in records if record.exclusion == "flagged")
    counts = Counter(code for record in flagged for code in record.reason_codes.split())
    return [(f"`{code}`", counts[code], text) for code, text in FLAG_CODES.items() if counts[code]]


def _count_values(observations: Iterable[Observation], index: int) -> int:
    return sum(observation.values[index] is not None for observation in observations)


def _join_phrases(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~$@^]", r"\\\g<0>", " ".join(text.split()))
