"""All of a grader's edits to one image as one value: how it is stored, and its history."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import InputRecord
from vasculum.batch.reviews import Corrections
from vasculum.pipeline import MEASURED_MASKS
from vasculum.reviewing.changes import RefusalError

_MAX_UNDO_COUNT = 100


@dataclass(frozen=True)
class EditState:
    """The files of the edited masks by output name, and the corrections. Empty, it has no edits."""

    pngs: Mapping[str, bytes] = field(default_factory=dict)
    corrections: Corrections = field(default_factory=Corrections)


def read_edit_state(store: MaskStore, record: InputRecord) -> EditState:
    """Return an image's stored edits, including masks that were edited in another program."""
    pngs = {
        name: store.get_path(record, name).read_bytes()
        for name in MEASURED_MASKS
        if store.get_user_origin(record, name, None, None)
    }
    return EditState(pngs, store.database.reviews.read_review(record.image).corrections)


def write_edited_masks(
    store: MaskStore, record: InputRecord, before: EditState, after: EditState
) -> None:
    """Write the masks that differ in `after`, and delete those that are no longer edited."""
    for name in MEASURED_MASKS:
        if name in after.pngs and after.pngs[name] != before.pngs.get(name):
            store.write_edit(record, name, after.pngs[name])
        elif name in before.pngs and name not in after.pngs:
            store.get_path(record, name).unlink()


@dataclass(frozen=True)
class History:
    """The states of one image: `past` is oldest first, and `future` is next first."""

    current: EditState
    past: tuple[EditState, ...] = ()
    future: tuple[EditState, ...] = ()

    def list_actions(self) -> list[str]:
        """Return which of `undo`, `redo` and `reset` would change anything."""
        conditions = {"undo": self.past, "redo": self.future, "reset": self.current != EditState()}
        return [action for action, is_possible in conditions.items() if is_possible]

    def append_state(self, state: EditState) -> History:
        """Return the history after an edit that gave `state`."""
        return History(state, (*self.past, self.current)[-_MAX_UNDO_COUNT:])

    def apply_action(self, action: str) -> History:
        """Return the history after `action`, or raise `RefusalError` if it is impossible."""
        if action not in self.list_actions():
            raise RefusalError(f"There is nothing to {action}.")
        if action == "undo":
            return History(self.past[-1], self.past[:-1], (self.current, *self.future))
        if action == "redo":
            return History(self.future[0], (*self.past, self.current), self.future[1:])
        return self.append_state(EditState())
