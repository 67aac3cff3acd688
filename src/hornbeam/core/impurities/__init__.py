"""CART's criteria. Importing one here makes its names values of `criterion`."""

# ruff: noqa: F401
from hornbeam.core.impurities.absolute import ABSOLUTE
from hornbeam.core.impurities.criterion import Criterion
from hornbeam.core.impurities.entropy import ENTROPY
from hornbeam.core.impurities.misclassification import MISCLASSIFICATION
from hornbeam.core.impurities.poisson import POISSON
from hornbeam.core.impurities.quadratic import GINI, SQUARED

_IMPORTED = [own for own in globals().values() if isinstance(own, Criterion)]
CRITERIA = {name: own for own in _IMPORTED for name in own.names}
FOR_CLASSIFICATION = [name for name, own in CRITERIA.items() if own.takes == "classes"]
FOR_REGRESSION = [name for name in CRITERIA if name not in FOR_CLASSIFICATION]
