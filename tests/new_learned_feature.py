"""The learned feature that docs/adding-features.md adds: the ratio of two columns."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from hornbeam.core.learned import LearnedFeature


@dataclass(frozen=True)
class Ratio(LearnedFeature):
    columns: tuple[int, int]

    @classmethod
    def fit(cls, sample):
        """Offer the one ratio of positive features that follows the residuals best."""

        def correlation(pair):
            ratios = cls(pair).evaluate([sample.values[at] for at in pair])
            known = ~np.isnan(ratios)
            return abs(np.corrcoef(ratios[known], sample.residuals[0, known])[0, 1])

        floats = [at for at in sample.values if sample.schema.holds_floats[at]]
        positive = [at for at in floats if np.nanmin(sample.values[at]) > 0]
        pairs = list(permutations(positive, 2))
        return [cls(max(pairs, key=correlation))] if pairs else []

    def evaluate(self, values):
        return np.where(values[1] == 0, np.nan, values[0] / values[1])

    def name(self, name_of):
        return " / ".join(map(name_of, self.columns))

    def is_valid(self, schema, number):
        return super().is_valid(schema, number) and len(self.columns) == 2

    def expression(self, features):
        return features[self.columns[0]] / features[self.columns[1]]
