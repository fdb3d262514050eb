"""`boosted`: gradient-boosted trees on the history features."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pktjax.estimators.fitted import Fitted
from pktjax.estimators.interface import Estimator
from pktjax.estimators.tabular import Tabular
from pktjax.features.building import Features
from pktjax.features.planning import Fold


@dataclasses.dataclass(frozen=True)
class Boosted(Estimator):
    """Its fields are plain numbers, so scikit-learn is imported only once it is used."""

    trees: int = 400
    leaves: int = 24
    shrinkage: float = 0.04
    is_causal = True

    @property
    def inputs(self) -> frozenset[str]:
        return frozenset(["evidence"])

    @property
    def grid(self) -> Mapping[str, Sequence[Any]]:
        return {"leaves": (4, 24)}  # for a class, and for a large log

    def fit(self, data: Features, fold: Fold, seed: int) -> Fitted:
        return self._tabular.fit(data, fold, seed)

    def load(self, entry: dict[str, Any], arrays: dict[str, Any]) -> Fitted:
        return self._tabular.load(entry, arrays)

    @cached_property
    def _tabular(self) -> Tabular:
        from sklearn.ensemble import HistGradientBoostingClassifier

        classifier = HistGradientBoostingClassifier(
            learning_rate=self.shrinkage,
            max_iter=self.trees,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=50,
            l2_regularization=30,
            max_features=0.2,
            max_bins=63,
            early_stopping=False,  # it would hold out rows, whose students it also trains on
        )
        return Tabular(classifier)
