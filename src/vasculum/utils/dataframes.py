"""The one conversion behind every result's `to_pandas`. pandas is optional."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from vasculum.errors import require_extra

if TYPE_CHECKING:
    import pandas


def create_dataframe(
    columns: Sequence[str], rows: Iterable[Mapping[str, object]]
) -> pandas.DataFrame:
    """Return the `columns` of `rows`. Text is never parsed, so `0012` keeps its zeros.

    None or a missing key is a missing value, and a column of only those is floating point.

    Raises:
        UsageError: If the `tables` extra is not installed.
    """
    require_extra("tables", "to_pandas()")
    import pandas

    frame = pandas.DataFrame([tuple(map(row.get, columns)) for row in rows], columns=columns)
    return frame.astype({name: float for name in columns if frame[name].isna().all()})
