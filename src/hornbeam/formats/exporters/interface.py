"""What an export takes and gives, beyond the columns and the trees that a `Model` holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hornbeam.core.model import Model
from hornbeam.formats.exporters.names import input_names, output_suffix
from hornbeam.jit import Array

_DEFAULT_OFFSET = "offset"


class Regions(NamedTuple):
    """Prediction intervals or sets of one coverage."""

    coverage: float
    limit: float
    """The highest conformal score that is within a row's interval or set."""
    forest: Model | None = None
    """For intervals: the residual-scale model, with its floor and the columns that it reads."""
    floor: float = 0.0
    columns: Sequence[int] = ()


class Interface(NamedTuple):
    classes: Sequence[Array] = ()
    """Each target's labels. A regressor has none."""
    threshold: float | None = None
    """Of two classes, the second is predicted from this probability up. None is the likelier."""
    offsets: Sequence[str] = ()
    """The inputs that are added to the raw outputs: one for each, or one for all quantiles."""
    regions: Regions | None = None

    def offset_of_each(self, model: Model) -> list[str]:
        """For each raw output. Empty if the model has no offset."""
        return list(self.offsets) * (model.n_outputs if len(self.offsets) == 1 else 1)


def offset_names(
    model: Model, given: str | Sequence[str] | None, name_in_fit: str | None
) -> list[str]:
    """The `offsets` of an interface, from the option `offset` of an export."""
    if not model.needs_offset:
        if given is not None:
            raise ValueError("The model was fitted without an offset, so its export takes none.")
        return []
    count = 1 if model.link == "sorted" else model.n_outputs  # Quantiles share one.
    given = name_in_fit if given is None else given
    if given is None or isinstance(given, str):
        stem = _DEFAULT_OFFSET if given is None else given
        names = [stem + output_suffix(at, count) for at in range(count)]
    else:
        names = list(given)
    if len(names) != count or not all(isinstance(name, str) and name for name in names):
        each = f", or a list of {count} names, one for each output" * (count > 1)
        raise ValueError(f"The offset of an export must be a column's name{each}.")
    for column, name in enumerate(input_names(model.schema)):
        # Only a name that the user chose says that a feature is also the offset.
        if name in names and (given is None or column in model.schema.kinds):
            raise ValueError(
                f"The offset would be named {name!r}, as one of the model's columns is. "
                "Give it another name with offset= or --offset."
            )
    return names


def all_inputs(model: Model, interface: Interface) -> list[str]:
    """The names of the model's columns, and then of any offsets that are not among them."""
    columns = input_names(model.schema)
    return [*columns, *(name for name in dict.fromkeys(interface.offsets) if name not in columns)]
