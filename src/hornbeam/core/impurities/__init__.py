"""CART's criteria. Importing one here makes its names values of `criterion`."""

# ruff: noqa: F401
from hornbeam.core.impurities.absolute import ABSOLUTE
from hornbeam.core.impurities.criterion import Criterion
from hornbeam.core.impurities.entropy import ENTROPY
from hornbeam.core.impurities.misclassification import MISCLASSIFICATION
from hornbeam.core.impurities.poisson import POISSON
from hornbeam.core.impurities.quadratic import GINI, SQUARED

_IMPORTED = [rule for rule in globals().values() if isinstance(rule, Criterion)]
CRITERIA = {name: rule for rule in _IMPORTED for name in rule.names}
FOR_CLASSIFICATION = [name for name, rule in CRITERIA.items() if rule.takes == "classes"]
FOR_REGRESSION = [name for name in CRITERIA if name not in FOR_CLASSIFICATION]
