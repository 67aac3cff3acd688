"""Importing a kind here registers it. Model files know it by the name of its class."""

# ruff: noqa: F401
from hornbeam.core.column_kind import ColumnKind
from hornbeam.core.learned import LearnedFeature
from hornbeam.data.kinds.categories import Categories, OrderedCategories
from hornbeam.data.kinds.ctr import Ctr
from hornbeam.data.kinds.durations import Durations
from hornbeam.data.kinds.formula import Formula
from hornbeam.data.kinds.imported_categories import Codes, Hashes
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.kinds.integers import Integers
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.kinds.text_score import TextScore

_KINDS = {
    name: kind
    for name, kind in globals().items()
    if isinstance(kind, type) and kind not in (ColumnKind, LearnedFeature)
}
COLUMN_KINDS = {name: kind for name, kind in _KINDS.items() if issubclass(kind, ColumnKind)}
LEARNED_KINDS = {name: kind for name, kind in _KINDS.items() if issubclass(kind, LearnedFeature)}
