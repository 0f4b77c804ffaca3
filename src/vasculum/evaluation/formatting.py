"""An evaluation as text, Markdown, LaTeX and CSV. Each states its protocol."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from vasculum.io.tabular import encode_csv
from vasculum.metrics.accumulators import REGIONS, get_decimals
from vasculum.metrics.bootstrap import AVERAGES
from vasculum.metrics.scorings import METRIC_TITLES
from vasculum.outputs.registry import list_outputs

type Record = Mapping[str, Any]

# tabulate's LaTeX leaves `|` and `[` unescaped, and its Markdown escapes nothing.
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        **{character: "\\" + character for character in "&%$#_{}"},
    }
)


def format_protocol(evaluation: Record) -> str:
    """Return one paragraph on the data, the labels and the settings behind the scores."""
    protocol = evaluation["protocol"]
    sentences = [
        "{dataset}, task: {task}, part: {part}, {images} images (split: {split}). "
        "Annotator: {annotator}. Field of view: {field_of_view}. Size: {size}. "
        "Intervals: {intervals}.".format(**protocol)
    ]
    if "note" in protocol:
        sentences.append(protocol["note"])
    for result in evaluation["results"]:
        title = f"{result['name']} {result['version']}" if "version" in result else result["name"]
        threshold = result["threshold"]
        clauses = [f"threshold {threshold}" if threshold else "its predictions as they are"]
        if "vessel_model" in result:
            clauses.append(f"vessels by {result['vessel_model']}")
        if seen_images := result.get("seen_images"):
            clauses.append(f"it was trained or tuned on {len(seen_images)} of these images")
        sentences.append(f"{title}: {'; '.join(clauses)}.")
    return " ".join(sentences)


def format_text(evaluation: Record) -> str:
    """Return the scores for a terminal: a row for each metric, a column for each source."""
    from tabulate import tabulate  # slow to import, and `report` needs only `format_protocol`

    titles, records = _get_metric_titles(evaluation), _list_named_records(evaluation)
    if _is_pixelwise(evaluation):
        headings = {region: f"Scored {words}" for region, words in REGIONS.items()}
        rows = [(f"{title}, pooled", "pooled", metric) for metric, title in titles.items()]
        main_metric = next(iter(titles))
        rows.insert(1, (f"{titles[main_metric]}, mean over images", "per_image_mean", main_metric))
    else:
        headings = {"fov": "Scored by image"}
        rows = [(title, "pooled", metric) for metric, title in titles.items()]
    paragraphs = [format_protocol(evaluation)]
    for region, heading in headings.items():
        cells = [
            [title, *(_format_cell(each[region], average, metric, True) for _, each in records)]
            for title, average, metric in rows
        ]
        header = [heading, *(name for name, _ in records)]
        paragraphs.append(tabulate(cells, header, "plain", disable_numparse=True))
    return "\n\n".join(paragraphs)


def format_markdown_table(grid: Sequence[Sequence[str]]) -> str:
    """Return rows of plain text, header first, as a Markdown table."""
    header, *rows = grid
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_escape_markdown, line))} |" for line in lines)


def list_scored_records(evaluation: Record) -> list[Record]:
    """Return the record of each source, with the second observer's last."""
    return [*evaluation["results"], *filter(None, [evaluation["second_observer"]])]


def _is_pixelwise(evaluation: Record) -> bool:
    """Tell whether regions and averages differ, which they do only for masks."""
    return evaluation["protocol"]["task"] in list_outputs("mask")


def _get_metric_titles(evaluation: Record) -> dict[str, str]:
    return {name: METRIC_TITLES.get(name, name) for name in evaluation["fov"]["pooled"]}


def _list_named_records(evaluation: Record) -> list[tuple[str, Record]]:
    return [
        *((record["name"], record) for record in list_scored_records(evaluation)),
        *((f"{each['first']} minus {each['second']}", each) for each in evaluation["comparisons"]),
    ]


def _format_cell(scores: Record, average: str, metric: str, with_interval: bool) -> str:
    value, interval = scores[average][metric], scores["intervals"][average][metric]
    if value is None:
        return "-"
    spec = f".{get_decimals(metric)}f"
    if with_interval and interval:
        return f"{value:{spec}} ({interval[0]:{spec}} to {interval[1]:{spec}})"
    return f"{value:{spec}}"


def _build_grids(evaluation: Record) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield a title and a grid of cells, header first. Only the main metric has its interval."""
    titles = _get_metric_titles(evaluation)
    main_metric = next(iter(titles))
    headings = {("fov", "pooled"): "Scored by image"}
    if _is_pixelwise(evaluation):
        headings = {
            (r, a): f"Scored {REGIONS[r]}, {AVERAGES[a]}" for r in REGIONS for a in AVERAGES
        }
    for (region, average), heading in headings.items():
        rows = [
            [name, *(_format_cell(record[region], average, m, m == main_metric) for m in titles)]
            for name, record in _list_named_records(evaluation)
        ]
        yield heading, [["", *titles.values()], *rows]


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&#])", r"\\\1", " ".join(text.split()))


def _format_markdown(evaluation: Record) -> str:
    paragraphs = [_escape_markdown(format_protocol(evaluation))]
    for title, grid in _build_grids(evaluation):
        paragraphs += [f"**{title}**", format_markdown_table(grid)]
    return "\n\n".join(paragraphs) + "\n"


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _format_latex(evaluation: Record) -> str:
    alignment = "l" + "r" * len(_get_metric_titles(evaluation))
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for title, grid in _build_grids(evaluation):
        header, *rows = (" & ".join(map(_escape_latex, cells)) + r" \\" for cells in grid)
        lines += [
            r"\begin{table*}",
            rf"\caption{{{title}. {_escape_latex(format_protocol(evaluation))}}}",
            rf"\resizebox{{\textwidth}}{{!}}{{\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _encode_scores_csv(evaluation: Record) -> bytes:
    rows = []
    for name, record in _list_named_records(evaluation):
        for region in REGIONS:
            for average in AVERAGES:
                row: dict[str, Any] = {"name": name, "region": region, "average": average}
                for metric, value in record[region][average].items():
                    low, high = record[region]["intervals"][average][metric] or (None, None)
                    row |= {metric: value, f"{metric}_low": low, f"{metric}_high": high}
                rows.append(row | _get_protocol_cells(evaluation, record))
    return encode_csv(list(rows[0]), rows)


def list_per_image_rows(evaluation: Record) -> list[dict[str, Any]]:
    """Return the rows of `per_image.csv`."""
    return [
        {"name": record["name"], "image": image["image"], "person": image["person"]}
        | {"region": region, **image[region], **_get_protocol_cells(evaluation, record)}
        for record in list_scored_records(evaluation)
        for image in record["per_image"]
        for region in REGIONS
    ]


def _encode_per_image_csv(evaluation: Record) -> bytes:
    rows = list_per_image_rows(evaluation)
    return encode_csv(list(rows[0]), rows)


def _get_protocol_cells(evaluation: Record, record: Record) -> dict[str, Any]:
    return {
        "version": record.get("version"),
        "threshold": record.get("threshold"),
        "seen_images": len(record["seen_images"]) if "seen_images" in record else None,
        **evaluation["protocol"],
    }


TABLE_FORMATTERS: dict[str, Callable[[Record], bytes | str]] = {
    "scores.csv": _encode_scores_csv,
    "per_image.csv": _encode_per_image_csv,
    "scores.md": _format_markdown,
    "scores.tex": _format_latex,
}
