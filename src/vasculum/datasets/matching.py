"""Matches label and prediction files to images by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from posixpath import basename, dirname

from vasculum.io.discovery import is_image_file, split_suffix, walk_files

_MASK_WORDS = (
    r"masks?|labels?|vessels?|manual\d?|gt|ground[_ -]?truth|seg(mentation)?|ann(otation)?|fov|roi|"
    r"pred(iction)?s?|prob(ability|s)?|1stho|2ndho|ah|vk|bin(ary)?|map|out(put)?"
)
_MASK_SUFFIX = re.compile(rf"[_. -]+({_MASK_WORDS})$")
_MASK_PREFIX = re.compile(rf"(^|(?<=/))({_MASK_WORDS})[_. -]+(?=[^/]+$)")
_IMAGE_AFFIX = re.compile(r"[_. -]+(training|test|image|img)$|(^|(?<=/))(image|img)[_. -]+")


class RankedIndex[T]:
    """Items by several kinds of key. Rank 0 is the most exact kind."""

    def __init__(self) -> None:
        self._items: dict[int, dict[str, list[T]]] = defaultdict(lambda: defaultdict(list))

    def add_item(self, item: T, keys_by_rank: Iterable[Iterable[str]]) -> None:
        """Register `item` under each of its keys."""
        for rank, keys in enumerate(keys_by_rank):
            for key in set(keys):
                self._items[rank][key].append(item)

    def find_matches(self, keys_by_rank: Iterable[Iterable[str]]) -> Iterator[list[T]]:
        """Yield the items of each key that has any, the most exact first."""
        for rank, keys in enumerate(keys_by_rank):
            yield from filter(None, map(self._items[rank].get, keys))


def normalize_name(name: str) -> str:
    """Return `name` without what differs between systems: case, slashes and Unicode form."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


def normalize_stem(name: str) -> str:
    """Return `normalize_name(name)` without its image or `.npy` suffix."""
    return split_suffix(normalize_name(name).removesuffix(".npy"))[0]


def list_mask_files(directory: Path) -> list[Path]:
    """Return the image and `.npy` files under `directory`."""
    return [
        path
        for path in walk_files(directory)
        if is_image_file(path) or (path.suffix.lower() == ".npy" and path.name[0] != ".")
    ]


def match_files(
    names: Iterable[str], files: Iterable[Path], directory: Path
) -> tuple[dict[str, list[Path]], list[Path]]:
    """Assign `files` under `directory` to the images `names`, which have no suffix.

    A file matches by its relative path; failing that, without affixes such as `_mask`; failing
    that, from any subdirectory that holds no image. A key that two images share matches neither.

    Returns:
        The files by image name, and the files that match no image.
    """
    index, image_directories = RankedIndex[str](), set()
    for name in names:
        key = normalize_stem(f"{name}.png")
        short_key = _IMAGE_AFFIX.sub("", key)
        index.add_item(name, [[key], [short_key], [basename(key)], [basename(short_key)]])
        image_directories.add(dirname(key))
    image_directories.discard("")

    matches: dict[str, list[Path]] = {}
    unmatched: list[Path] = []
    for path in files:
        keys = list(_strip_affixes(normalize_stem(path.relative_to(directory).as_posix())))
        # A file in right/ never belongs to an image in left/.
        base_keys = [] if dirname(keys[0]) in image_directories else list(map(basename, keys))
        candidates = index.find_matches([keys, keys, base_keys, base_keys])
        owner = next((each[0] for each in candidates if len(each) == 1), None)
        (unmatched if owner is None else matches.setdefault(owner, [])).append(path)
    return matches, unmatched


def _strip_affixes(key: str) -> Iterator[str]:
    """Yield `key`, and then `key` with one more affix removed each time."""
    yield key
    for pattern in (_MASK_SUFFIX, _MASK_PREFIX):
        while (shorter := pattern.sub("", key)) != key:
            yield (key := shorter)
    yield split_suffix(key)[0]  # as in p.jpg.png and p.jpg_mask.png
