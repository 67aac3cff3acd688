"""What a program needs to turn raw predictions into answers, and which inputs it takes."""

from __future__ import annotations

from typing import NamedTuple

from hornbeam.core.model import Model
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.trees import plain_link


class Decoding(NamedTuple):
    link: str
    """A regression link, "softmax", or "pair" for both probabilities from one raw prediction."""
    inner_link: str
    """For a pair, the link that gives the second probability."""
    factor: float
    """On the raw predictions, before the link."""
    n_values: int
    """How many predictions or probabilities there are."""
    target_starts: list[int]
    """Where each target's probabilities start, and the last one's end. Empty for a regressor.

    A target with only one has that of its second class.
    """

    @classmethod
    def of(cls, model: Model, interface: Interface) -> Decoding:
        (link, factor), counts = plain_link(model), list(map(len, interface.classes))
        link, n_values = "logistic" if link == "logit" else link, model.n_outputs
        if counts == [2] and n_values == 1:
            return cls("pair", link, factor, 2, [0, 2])
        counts = counts if sum(counts) == n_values else [1] * len(counts)
        starts = [sum(counts[:at]) for at in range(len(counts) + 1)] if counts else []
        return cls(link, link, factor, n_values, starts)


def input_types(model: Model, interface: Interface) -> list[str]:
    """The `exported_as` of each of `all_inputs`."""
    places = range(len(all_inputs(model, interface)))
    return [model.schema.kinds.get(at, FLOATS).exported_as for at in places]


def offset_inputs(model: Model, interface: Interface) -> list[int]:
    """For each raw output, the input that is added to it. Empty if there is no offset."""
    return list(map(all_inputs(model, interface).index, interface.offset_of_each(model)))


def scale_columns(model: Model, interface: Interface) -> list[int]:
    """The inputs that the forest behind the intervals reads. Its last follow the program's own."""
    regions, types = interface.regions, input_types(model, interface)
    assert regions is not None
    assert regions.forest is not None
    for at, column in enumerate(regions.columns):
        if regions.forest.schema.kinds.get(at, FLOATS).exported_as != types[column]:
            raise ValueError(
                f"{model.schema.describe(column)} had another type in the rows that calibrated the "
                "intervals than in fit. Calibrate again, or export with coverage=False."
            )
    n_centres = regions.forest.schema.n_columns - len(regions.columns)
    return [*regions.columns, *range(len(types), len(types) + n_centres)]
