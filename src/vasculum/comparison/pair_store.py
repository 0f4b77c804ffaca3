"""The files in `comparison/pairs/`, from which a repeated call resumes."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from vasculum.batch.checksums import hash_if_readable
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.result_directory import PAIR_FILE_PATTERN, PAIRS_DIRECTORY, get_image_token
from vasculum.comparison.pairing import Pair
from vasculum.comparison.records import MASK_NAMES, ImageFiles, PairResult
from vasculum.comparison.study_images import StudyImage
from vasculum.morphometry import METHOD_VERSION
from vasculum.utils.filesystem import hash_bytes, write_atomic

COMPARISON_VERSION = 3  # increase it whenever the same masks would give other numbers


def get_pair_id(pair: Pair) -> str:
    """Return the stem of the pair's files."""
    return "-".join(get_image_token(image.record.image) for image in pair)


def get_picture_path(pair: Pair) -> str:
    """Return the path of the pair's picture, relative to the result directory."""
    return f"{PAIRS_DIRECTORY}/{get_pair_id(pair)}.webp"


class PairStore:
    """Reads and writes the result and the picture of each pair of a result directory."""

    def __init__(self, masks: MaskStore) -> None:
        self._masks = masks

    def get_files(self, pair: Pair) -> tuple[ImageFiles, ImageFiles]:
        """Return the argument of `compare_pair`."""
        return self._get_image_files(pair.baseline), self._get_image_files(pair.follow_up)

    def compute_digest(self, pair: Pair) -> str:
        """Return a checksum of all that the pair's result depends on. It survives a copy."""
        inputs = [
            [files.sha256, files.fov_diameter, *map(hash_if_readable, files.mask_paths.values())]
            for files in self.get_files(pair)
        ]
        return hash_bytes(json.dumps([COMPARISON_VERSION, METHOD_VERSION, inputs]).encode())

    def read_result(self, pair: Pair) -> PairResult:
        """Return the stored result; one without a digest if it is missing or damaged."""
        try:
            return PairResult.model_validate_json(self._get_path(pair, ".json").read_bytes())
        except FileNotFoundError, ValueError:
            return PairResult()

    def is_current(self, pair: Pair, digest: str) -> bool:
        """Return whether comparing the pair again would give nothing new."""
        result = self.read_result(pair)
        if result.digest != digest or {"worker_crashed", "internal_error"} & {*result.reason_codes}:
            return False
        is_incomplete = "photograph_unreachable" in result.reason_codes or (
            result.has_picture and not self.has_picture(pair)
        )
        return not (is_incomplete and all(os.path.isfile(x.record.path or "") for x in pair))

    def has_picture(self, pair: Pair) -> bool:
        """Return whether the pair's picture exists."""
        return self._get_path(pair, ".webp").is_file()

    def write_result(self, pair: Pair, result: PairResult, picture: bytes) -> None:
        """Replace the pair's files. The result comes last, since it marks the pair as done."""
        self._get_path(pair, ".json").unlink(missing_ok=True)
        if picture:
            write_atomic(self._get_path(pair, ".webp"), picture)
        else:
            self._get_path(pair, ".webp").unlink(missing_ok=True)
        write_atomic(self._get_path(pair, ".json"), result.model_dump_json())

    def remove_other_pairs(self, pairs: Iterable[Pair]) -> None:
        """Delete the files of all pairs but `pairs`."""
        kept_ids = set(map(get_pair_id, pairs))
        for path in (self._masks.directory / PAIRS_DIRECTORY).glob("*"):
            if re.fullmatch(PAIR_FILE_PATTERN, path.name) and path.stem not in kept_ids:
                path.unlink()

    def _get_path(self, pair: Pair, suffix: str) -> Path:
        return (self._masks.directory / get_picture_path(pair)).with_suffix(suffix)

    def _get_image_files(self, image: StudyImage) -> ImageFiles:
        record = image.record
        mask_paths = {name: self._masks.get_path(record, name) for name in MASK_NAMES}
        return ImageFiles(record.path, record.sha256, mask_paths, image.fov_diameter)
