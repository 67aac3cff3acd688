"""Find a model's training rows in a table, whatever their order and whatever else is there."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from hornbeam.diagnostics.bands import share_range
from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.overlap import Overlap
from hornbeam.diagnostics.wording import percent
from hornbeam.jit import Array
from hornbeam.learners.validation.row_records import MOST_RECORDS, Records, RowRecord, row_hashes

_BY_CHANCE, _LEAST_FRACTION, _NEARLY_ALL = 1e-5, 0.01, 0.8
_FEWEST_DISTINCT = 10
"""With fewer kinds of row, another table could hold as many of each by chance."""
_FEW_REPEATS = 0.05
"""Where more rows repeat, those that were not seen are the unusual ones, and no fair sample."""


class Seen(NamedTuple):
    fraction: float
    """Of the rows, those that the model was fitted on."""
    is_exact: bool
    unseen: Array | None
    """A fair sample of the other rows, by their positions in the table that was given."""
    are_repeats: bool = False
    """Whether they are copies that a random split has parted, as `repeats` finds them."""

    def describe(self) -> str:
        amount = percent(self.fraction) if self.is_exact else f"About {percent(self.fraction, 0)}"
        verb = "repeat the inputs of" if self.are_repeats else "are also"
        return f"{amount} of these rows {verb} training rows"


def seen_rows(
    judged: Judged, training: Judged | None = None, shared: Overlap | None = None
) -> Seen | None:
    """None unless the model was fitted on more of the rows than chance explains.

    `shared` compares them with `training`, which is exact if that is the whole training table.
    """
    compared = None
    if shared and shared.is_beyond_chance:
        unseen = judged.rows[~shared.is_shared] if shared.natural < _FEW_REPEATS else None
        compared = Seen(shared.share, True, unseen)
    records: Records = judged.model.fitted_.training_rows
    if (
        training
        and (hashes := record_hashes(records, training))
        and all(map(RowRecord.is_of, records, hashes))
    ):
        return compared
    recorded = recorded_rows(records, judged)
    if recorded and compared and recorded.fraction < compared.fraction + 0.1:
        return compared
    return recorded or compared


def record_hashes(records: Records, judged: Judged) -> list[Array]:
    inputs, rows = judged.inputs, np.arange(len(judged))
    try:
        return [row_hashes(inputs.table, inputs.schema, own.columns, rows) for own in records]
    except ValueError:  # A column that no tree uses may hold anything.
        return []


def recorded_rows(records: Records, judged: Judged) -> Seen | None:
    """None unless more of the rows are in the records than chance explains."""
    if not (hashes := record_hashes(records, judged)):
        return None
    pairs = list(zip(records, hashes, strict=True))
    firsts = np.unique(hashes[0], return_index=True)[1]
    if len(firsts) >= _FEWEST_DISTINCT and any(record.is_of(own) for record, own in pairs):
        return Seen(1.0, True, None)
    matches = np.any([record.matches(own) for record, own in pairs], axis=0)
    # A new row matches if its bit is set by chance, or if it equals a recorded row, which happens
    # as often as recorded rows equal each other.
    sizes = np.array([len(own.bits) for own in records])
    repeats = np.array([own.n_repeated for own in records]) / sizes
    is_clear = np.prod([1 - own.fill for own in records])
    usual = 1 - is_clear * np.prod(1 - repeats)
    at_most = 1 - is_clear * np.prod(1 - share_range(repeats, sizes / 2)[1])
    if not bdtrc(int(matches[firsts].sum()) - 1, len(firsts), at_most) < _BY_CHANCE:
        return None
    recorded = float(np.min(sizes / [own.n_rows for own in records]))
    if_all, rate = 1 - (1 - recorded) * (1 - usual), matches.mean()
    fraction = (rate - usual) / (if_all - usual)
    if fraction >= _NEARLY_ALL and rate >= if_all - 3 * np.sqrt(
        if_all * (1 - if_all) / len(firsts)
    ):
        return Seen(1.0, False, None)
    # With the most records, the tables of some warm starts may have been forgotten.
    is_fair = recorded == 1 and len(records) < MOST_RECORDS and repeats.sum() < _FEW_REPEATS
    unseen = judged.rows[~matches] if is_fair else None
    return Seen(min(float(fraction), 0.99), False, unseen) if fraction >= _LEAST_FRACTION else None
