"""Every flaw by name, the models that it can touch, and the sets that published code had."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pktjax.errors import InputError
from pktjax.estimators.grid import AnyGrid, Grid, load_grid
from pktjax.estimators.interface import Estimator
from pktjax.estimators.network import Network
from pktjax.estimators.registry import AnyModel, variant_of
from pktjax.models import ECKT, CodeDKT


class Reach(NamedTuple):
    models: str  # in words
    networks: Callable[[Network, Grid], bool] | None = None  # which, for a flaw of training

    def includes(self, model: Estimator, grid: Grid) -> bool:
        return not self.networks or (isinstance(model, Network) and self.networks(model, grid))


_ALL = Reach("every model")
_NETWORKS = Reach("networks", lambda x, grid: True)
_STOPPED_EARLY = Reach("networks that stop early", lambda x, grid: not grid.runs)
_ATTENTION = Reach("Code-DKT and ECKT", lambda x, grid: isinstance(x.model, CodeDKT | ECKT))
_DIFFICULTY = Reach("ECKT", lambda x, grid: isinstance(x.model, ECKT))
_PATHS = Reach("models that read code", lambda x, grid: "paths" in x.inputs)
_DROPOUT = Reach(
    "models with dropout", lambda x, grid: "dropout" in x.inputs and any(grid.dropout or [True])
)


class Flaw(NamedTuple):
    name: str
    description: str
    reach: Reach

    def affects(self, model: AnyModel, grid: AnyGrid = "quick") -> bool:
        return self.reach.includes(variant_of(model).estimator, load_grid(grid))


FLAWS = {
    flaw.name: flaw
    for flaw in (
        Flaw("time-softmax", "Attention is normalised over time", _ATTENTION),
        Flaw("file-order", "Attempts keep the file's order", _ALL),
        Flaw("left-padding", "The network steps through padding on the left", _NETWORKS),
        Flaw("last-window", "Only a student's last attempts are kept", _ALL),
        Flaw("test-difficulty", "Difficulty counts the test students", _DIFFICULTY),
        Flaw("shared-vocabulary", "The vocabulary counts the validation students", _PATHS),
        Flaw("padding-paths", "Padding paths take attention weight", _ATTENTION),
        Flaw("last-epoch", "The last epoch's weights are scored", _STOPPED_EARLY),
        Flaw("test-dropout", "Dropout stays on at test time", _DROPOUT),
        Flaw("first-by-row", "Any change of problem counts as a first attempt", _ALL),
        Flaw("trust-ties", "Attempts with the same time see each other", _ALL),
    )
}

# Kim and Kim (2026). Each row of a table decides `time-softmax` and `file-order` for itself.
_IN_BOTH = ("left-padding", "last-window", "shared-vocabulary", "padding-paths", "trust-ties")
AS_PUBLISHED = {
    "table-2": (*_IN_BOTH, "test-dropout", "first-by-row"),
    "tables-3-5": (*_IN_BOTH, "test-difficulty", "last-epoch"),
}


def flaws_named(names: str | Iterable[str]) -> frozenset[str]:
    """Checks names, which may be joined by commas, and spells out those of sets."""
    listed = [names] if isinstance(names, str) else names
    given = {name.strip().lower() for entry in listed for name in entry.split(",")} - {""}
    if unknown := given - FLAWS.keys() - AS_PUBLISHED.keys():
        raise InputError(
            f"There is no flaw {min(unknown)!r}. Choose from {', '.join(FLAWS)}, or the sets "
            f"{' and '.join(AS_PUBLISHED)}."
        )
    return frozenset(flaw for name in given for flaw in AS_PUBLISHED.get(name, [name]))
