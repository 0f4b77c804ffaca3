"""Keeps a result directory from mixing models, methods, or supplied and predicted masks."""

from collections.abc import Iterator, Mapping, Set
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vasculum.batch.database import ResultDatabase
from vasculum.batch.records import SUPPLIED_MODEL
from vasculum.batch.settings import BatchSettings
from vasculum.errors import UsageError
from vasculum.models.repository import DEFAULT_MODEL, open_bundle, select_bundles
from vasculum.morphometry import DEFAULT_WIDTH_METHOD, METHOD_VERSION

OVERWRITE_ADVICE = (
    "To replace them, give all of its photographs with --overwrite, and with --forget-missing if "
    "some are gone."
)
# The default vessel, artery/vein and disc models of earlier releases.
_FORMER_DEFAULT_VERSIONS = ("af9e8ad87769", "127f2ff2b8aa", "f2a8a23d82fd")


class _Difference(NamedTuple):
    description: str
    is_from_upgrade: bool  # it arose from a new release, not from other arguments


def check_compatibility(
    database: ResultDatabase,
    settings: BatchSettings,
    images: Set[str],
    supplied_paths: Mapping[str, Mapping[str, Path]],
) -> str:
    """Compare the stored results with those that `settings` would give.

    Args:
        database: The result directory's.
        settings: This call's.
        images: This call's inputs.
        supplied_paths: Its `--masks`, by `image` and output name.

    Returns:
        "" if they agree. If they differ only because vasculum was upgraded, a description of the
        stored results, which can then be used as they are but not be added to.

    Raises:
        UsageError: If other arguments made them.
    """
    outdated = ""
    for difference in _find_differences(database, settings, images, supplied_paths):
        if not difference.is_from_upgrade:
            raise UsageError(
                f"The output directory holds {difference.description}. Choose another one. "
                + OVERWRITE_ADVICE
            )
        outdated = outdated or difference.description
    return outdated


def resolve_width_method(
    database: ResultDatabase,
    settings: BatchSettings,
    supplied_paths: Mapping[str, Mapping[str, Path]],
) -> str:
    """Return this call's width method: the requested one, the directory's, or else the default."""
    if settings.measurement and (requested := settings.measurement.options.width_method):
        return requested
    provenances = (provenance for _, provenance in database.iter_provenances())
    stored = next(provenances, None)
    # Results of an earlier method are replaced as a whole, so they get the present default.
    if stored and (stored.method_version == METHOD_VERSION or not settings.overwrite):
        return stored.width_method
    has_supplied_vessels = any("vessels" in paths for paths in supplied_paths.values())
    return "mask" if has_supplied_vessels else DEFAULT_WIDTH_METHOD


def list_other_vessel_models(
    database: ResultDatabase, settings: BatchSettings
) -> list[tuple[str, str]]:
    """Return the name and version of each source of stored vessel masks that is not this call's."""
    accepted_versions = [settings.bundles["vessels"].card.version]
    if settings.measurement:
        accepted_versions.append(SUPPLIED_MODEL[1])
    return [model for model in database.list_vessel_models() if model[1] not in accepted_versions]


def format_model(name: str, version: str) -> str:
    """Return a model, or `SUPPLIED_MODEL`, as messages name it."""
    return name if (name, version) == SUPPLIED_MODEL else f"the model {name} {version}"


def _find_differences(
    database: ResultDatabase,
    settings: BatchSettings,
    images: Set[str],
    supplied_paths: Mapping[str, Mapping[str, Path]],
) -> Iterator[_Difference]:
    versions = {name: bundle.card.version for name, bundle in settings.bundles.items()}

    @cache
    def is_default_upgrade(name: str, stored_version: str) -> bool:
        if stored_version not in _FORMER_DEFAULT_VERSIONS:
            return False
        default = select_bundles([name], open_bundle(DEFAULT_MODEL))[name]
        return default.card.version == versions[name]

    for model in list_other_vessel_models(database, settings):
        current = format_model(settings.bundles["vessels"].card.name, versions["vessels"])
        description = f"results of {format_model(*model)}, not of {current}"
        yield _Difference(description, is_default_upgrade("vessels", model[1]))
    if not settings.measurement:
        return
    for image, (method_version, origins, width_method, *_) in database.iter_provenances():
        subject = f"measurements of {image} from"
        if method_version != METHOD_VERSION or origins.keys() != versions.keys():
            yield _Difference(f"{subject} another version's method", True)
        if settings.measurement.options.width_method not in (None, width_method):
            yield _Difference(f"{subject} --width-method {width_method}", False)
        for name, origin in origins.items():
            if origin.kind == "predicted" and origin.version != versions.get(name, origin.version):
                is_from_upgrade = is_default_upgrade(name, origin.version)
                yield _Difference(f"{subject} another model for {name}", is_from_upgrade)
            is_withdrawn = image in images and name not in supplied_paths.get(image, ())
            if origin.kind == "supplied" and is_withdrawn:
                description = (
                    f"{subject} a mask of yours for {name}, which --masks does not give now"
                )
                yield _Difference(description, False)
