"""The layers of a result directory. No file that the user made or changed is ever overwritten."""

import errno
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Literal, NamedTuple

from vasculum.batch.checksums import get_signature_if_present, hash_if_readable
from vasculum.batch.database import ResultDatabase
from vasculum.batch.records import InputRecord, Origin
from vasculum.batch.result_directory import DETACHED_DIRECTORY, LAYERS
from vasculum.errors import VasculumError
from vasculum.reasons import Reason
from vasculum.utils.filesystem import get_stat_signature, hash_bytes, write_atomic

# Errors of one path. Any other, such as a full disk, would affect every image, and ends the run.
_PATH_ERRORS = {
    *(errno.ENAMETOOLONG, errno.ENOENT, errno.EINVAL, errno.EILSEQ),
    *(errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EACCES, errno.EPERM),
}


class _FileState(NamedTuple):
    """`managed` is as a run wrote it, `edited` was changed since, and no run wrote `foreign`."""

    owner: Literal["absent", "managed", "edited", "foreign"]
    sha256: str = ""
    signature: str = ""


class WriteProblem(NamedTuple):
    """Why a layer was not written, and the status that this gives the image."""

    status: Literal["flagged", "failed"]
    message: str


class MaskStore:
    """Writes each image's layers, and decides whether a mask is predicted, supplied or edited.

    Attributes:
        directory: The result directory, as an absolute path.
        database: Its database, which records the files that runs have written.
    """

    def __init__(self, directory: Path, database: ResultDatabase) -> None:
        self.directory, self.database = directory.absolute(), database

    def get_path(self, record: InputRecord, layer: str) -> Path:
        """Return the path of an image's file in `layer`."""
        return self.directory / f"{layer}/{record.name}"

    def has_file(self, record: InputRecord, layer: str) -> bool:
        """Return whether the file exists. An empty one, as a power failure leaves, does not."""
        try:
            return os.stat(f"{self.directory}/{layer}/{record.name}").st_size > 0
        except OSError:
            return False

    def was_written(self, relative_path: str) -> bool:
        """Return whether a run has written at `relative_path`, whatever is there now."""
        return bool(self.database.get_written_files(relative_path))

    def get_user_origin(
        self, record: InputRecord, name: str, supplied_path: Path | None, previous: Origin | None
    ) -> Origin | None:
        """Return the origin of the mask `name`, or None if it is to be predicted.

        Args:
            record: The image.
            name: A mask output.
            supplied_path: Its file under `--masks`. An edit is more recent, and takes precedence.
            previous: Its origin when the image was last measured, which can spare hashing.
        """
        state = self._inspect_file(record, name, previous)
        if state.owner == "edited":
            is_same = previous and (previous.kind, previous.version) == ("edited", state.sha256)
            is_from_other_image = bool(is_same and previous and previous.is_from_other_image)
            return Origin("edited", state.sha256, state.signature, is_from_other_image)
        if supplied_path:
            stat_signature = get_signature_if_present(supplied_path)
            return Origin("supplied", *_hash_user_file(supplied_path, stat_signature, previous))
        return None

    def has_changed(self, record: InputRecord, name: str, origin: Origin) -> bool:
        """Return whether the mask `name` was edited after it was measured with `origin`."""
        state = self._inspect_file(record, name, origin)
        if state.owner == "managed":
            return origin.kind == "edited"
        return state.owner != "absent" and state.sha256 != origin.version

    def write_layers(
        self, record: InputRecord, pngs: Mapping[str, bytes], kept_layers: Collection[str]
    ) -> list[WriteProblem]:
        """Write an image's `pngs` by layer, and delete its other files but for `kept_layers`.

        Raises:
            VasculumError: If the directory as a whole cannot be written.
        """
        checksums = {layer: hash_bytes(png) for layer, png in pngs.items()}
        problems, writable_layers = [], []
        for layer in (layer for layer in LAYERS if layer not in kept_layers):
            state, path = self._inspect_file(record, layer), f"{layer}/{record.name}"
            if state.owner == "absent" and layer not in pngs:
                continue
            if state.owner in ("absent", "managed") or state.sha256 == checksums.get(layer):
                writable_layers.append(layer)
            elif state.owner == "edited":
                message = Reason(
                    "edit_kept", f"{path} was edited, and is kept; delete it to get a new one"
                )
                problems.append(WriteProblem("flagged", message))
            elif layer in pngs:
                message = Reason(
                    "output_not_written",
                    f"{path} was not written by vasculum, and is kept; move it away",
                )
                problems.append(WriteProblem("failed", message))
        self.database.announce_writes(
            (f"{layer}/{record.name}", checksums[layer])
            for layer in writable_layers
            if layer in pngs
        )
        try:
            for layer in writable_layers:
                if layer not in pngs:
                    self.get_path(record, layer).unlink()
                    continue
                write_atomic(file_path := self.get_path(record, layer), pngs[layer])
                stat_signature = get_stat_signature(file_path)
                self.database.confirm_write(
                    f"{layer}/{record.name}", checksums[layer], stat_signature
                )
        except OSError as error:
            if error.errno not in _PATH_ERRORS:
                raise VasculumError(
                    f"{self.directory} cannot be written: {error.strerror}. Fix that, then repeat "
                    "the command to resume."
                ) from error
            return [
                WriteProblem(
                    "failed",
                    Reason("output_not_written", f"its output cannot be written: {error.strerror}"),
                )
            ]
        return problems

    def write_edit(self, record: InputRecord, name: str, png: bytes) -> None:
        """Write the mask `name` as the user's edit, even if it equals the predicted one."""
        path = f"{name}/{record.name}"
        self.database.announce_writes([(path, "")])  # without any record, it would be foreign
        write_atomic(self.get_path(record, name), png)
        self.database.confirm_write(path, "", "")
        self.database.commit()

    def remove_layers(self, record: InputRecord) -> list[str]:
        """Delete an image's files and their records. Return the paths of the user's, which stay."""
        kept_paths = []
        for layer in LAYERS:
            owner, path = self._inspect_file(record, layer).owner, self.get_path(record, layer)
            if owner in ("edited", "foreign"):
                kept_paths.append(f"{layer}/{record.name}")
            elif os.path.isfile(path):
                delete_file(path, self.directory / layer)
            self.database.delete_written_files(f"{layer}/{record.name}")
        return kept_paths

    def detach_edits(self, record: InputRecord) -> list[Path]:
        """Move an image's edited files to a directory named after its content, and return them."""
        directory, detached_paths = self.directory / DETACHED_DIRECTORY / record.content_id, []
        for layer in LAYERS:
            if self._inspect_file(record, layer).owner == "edited":
                directory.mkdir(parents=True, exist_ok=True)
                names = chain([f"{layer}.png"], (f"{layer}.{number}.png" for number in count(2)))
                target = next(path for name in names if not (path := directory / name).exists())
                detached_paths.append(self.get_path(record, layer).rename(target))
        return detached_paths

    def list_detached_contents(self) -> set[str]:
        """Return each `InputRecord.content_id` that has detached edits."""
        return {path.name for path in (self.directory / DETACHED_DIRECTORY).glob("*")}

    def attach_edits(self, record: InputRecord) -> None:
        """Move the detached edits of an image's content back, unless it has newer ones."""
        for layer, detached_path in self._iter_detached_files(record):
            if self._inspect_file(record, layer).owner in ("absent", "managed"):
                # Without any record of its path, the file would be foreign instead of edited.
                self.database.announce_writes([(f"{layer}/{record.name}", "")])
                write_atomic(self.get_path(record, layer), detached_path.read_bytes())
                delete_file(detached_path, self.directory)

    def _iter_detached_files(self, record: InputRecord) -> Iterator[tuple[str, Path]]:
        directory = self.directory / DETACHED_DIRECTORY / record.content_id
        return ((x, path) for x in LAYERS if (path := directory / f"{x}.png").is_file())

    def _inspect_file(
        self, record: InputRecord, layer: str, previous: Origin | None = None
    ) -> _FileState:
        stat_signature = get_signature_if_present(path := self.get_path(record, layer))
        if not stat_signature or stat_signature.startswith("0 "):  # its size; see `has_file`
            return _FileState("absent")
        written = self.database.get_written_files(relative_path := f"{layer}/{record.name}")
        if stat_signature in written.values():
            return _FileState("managed")
        sha256, signature = _hash_user_file(path, stat_signature, previous)
        if sha256 in written:
            self.database.confirm_write(relative_path, sha256, stat_signature)
            return _FileState("managed")
        return _FileState("edited" if written else "foreign", sha256, signature)


def _hash_user_file(path: Path, stat_signature: str, previous: Origin | None) -> tuple[str, str]:
    """Return the `version` and the `file_signature` of a mask's `Origin`."""
    signature = hash_bytes(os.fsencode(f"{path} {stat_signature}"))[:16]
    if previous and previous.file_signature == signature:
        return previous.version, signature
    if sha256 := hash_if_readable(path):
        return sha256, signature
    return "unreadable", ""  # the worker reports the reason in the image's row


def delete_file(path: Path, top_directory: Path) -> None:
    """Delete `path`, and each directory below `top_directory` that this leaves empty."""
    path.unlink()
    with suppress(OSError):  # a directory's name can be a patient's
        for directory in path.parents[: len(path.parts) - len(top_directory.parts) - 1]:
            directory.rmdir()
