"""The public data sets. To add one, add a module here that defines a `DatasetSpec` as `SPEC`."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from vasculum.datasets.records import Dataset, Example, Part
from vasculum.datasets.spec import DatasetSpec, FileIndex, expand_template
from vasculum.errors import UsageError


def list_dataset_specs() -> list[DatasetSpec]:
    """Return the declaration of every public data set."""
    modules = pkgutil.iter_modules(__path__)
    return [import_module(f"{__name__}.{module.name}").SPEC for module in modules]


def is_marked_as_public(directory: Path) -> bool:
    """Tell whether `directory` is a public data set, though its layout could be a user's own."""
    return any(spec.has_marker(directory) for spec in list_dataset_specs() if spec.has_marker)


def read_public_dataset(directory: Path, outputs: Sequence[str] = ()) -> Dataset | None:
    """Read the public data set in `directory`, without checking its files.

    Args:
        directory: The data set as it unpacks, at any depth.
        outputs: The outputs to read. If it has none of them, all that it has are read.

    Returns:
        None if `directory` holds no public data set.

    Raises:
        UsageError: If it holds several.
    """
    index = FileIndex(directory)
    if not (spec := _identify_dataset(index, outputs)):
        return None
    output_names = [name for name in spec.labels if name in outputs] or list(spec.labels)
    siblings = directory.resolve().parent
    image_indexes = [index]
    if spec.image_source and (siblings / spec.image_source).is_dir():
        image_indexes.append(FileIndex(siblings / spec.image_source))
    # STARE and CHASE_DB1 have no masks of the field of view; the usual ones may lie beside them.
    fov_directory = siblings / "fov" / spec.name
    fov_index = FileIndex(fov_directory) if fov_directory.is_dir() else None

    def find_shared_file(template: str, name: str) -> Path | None:
        return next(filter(None, (each.find_file(template, name) for each in image_indexes)), None)

    def build_example(name: str, part: Part | None) -> Example:
        image_path = find_shared_file(spec.image, name)
        labels = {key: index.find_file(spec.labels[key], name) for key in output_names}
        missing = [] if image_path else [("photograph", spec.image)]
        missing += [("label", spec.labels[key]) for key in output_names if not labels[key]]
        return Example(
            dataset=spec.name,
            name=name,
            image_path=image_path or directory / expand_template(spec.image, name),
            labels={key: path for key, path in labels.items() if path},
            second_labels={
                key: path
                for key, template in spec.second_labels.items()
                if key in output_names and (path := index.find_file(template, name))
            },
            fov_path=find_shared_file(spec.fov, name)
            or (fov_index.find_file("{name}.png", name) if fov_index else None),
            part=part,
            person=spec.get_person(name),
            errors=tuple(
                f"{name} has no {role}: {expand_template(template, name)} is missing"
                for role, template in missing
            ),
            label_formats=spec.label_formats,
        )

    parts = spec.list_parts(index)
    templates = spec.image, spec.labels[output_names[0]]
    sample_paths = ", ".join(expand_template(each, next(iter(parts))) for each in templates)
    location = f", beside a directory {spec.image_source}" if spec.image_source else ""
    return Dataset(
        name=spec.name,
        examples=tuple(build_example(name, part) for name, part in parts.items()),
        outputs=output_names,
        layout=f"{spec.name} as it unpacks{location}, with files such as {sample_paths}",
        split=spec.split,
        annotator=spec.annotator,
        terms=spec.terms,
        credit=spec.credit,
    )


def _identify_dataset(index: FileIndex, outputs: Sequence[str]) -> DatasetSpec | None:
    def has_files(spec: DatasetSpec, *templates: str) -> bool:
        names = spec.list_parts(index)
        return any(index.find_file(template, name) for template in templates for name in names)

    specs = [
        spec
        for spec in list_dataset_specs()
        if (not spec.has_marker or spec.has_marker(index.directory))
        and has_files(spec, *(spec.labels.values() if spec.image_source else [spec.image]))
    ]
    specs.sort(key=lambda spec: not spec.image_source)
    if len(specs) == 2 and specs[0].image_source == specs[1].name:
        # RITE unpacks with DRIVE's images, so the requested outputs decide between the two.
        labelled = [spec for spec in specs if has_files(spec, *spec.labels.values())]
        return next(
            (spec for name in outputs for spec in labelled if name in spec.labels), specs[0]
        )
    if len(specs) > 1:
        names = ", ".join(sorted(spec.name for spec in specs))
        raise UsageError(
            f"{index.directory} holds several data sets ({names}). Give each one's own directory."
        )
    return next(iter(specs), None)
