"""What a training is: as published or strict, and in full or trimmed."""

import dataclasses
from typing import Any, NamedTuple

import pktjax
from pktjax.estimators.grid import GRIDS
from pktjax.flaws import AS_PUBLISHED

# Learning rate and dropout are traced, so this grid compiles one program for each model.
_SMALL = {"embedding": (16,)}
_QUICK_TUNED = pktjax.Grid(
    (2e-3, 8e-3), dropout=(0.1, 0.4), settings=_SMALL, max_epochs=30, patience=5
)
_QUICK_FIXED = dataclasses.replace(GRIDS["fixed"], settings=_SMALL, runs=2)
_QUICK_PATHS = 30


class Setup(NamedTuple):
    """All that one call of `compare` holds fixed."""

    tuned: bool  # the protocol of Tables 3 to 5, or else Table 2's fixed runs
    file_order: bool
    length: int


class Job(NamedTuple):
    """The trainings behind one cell. Cells with equal jobs share them."""

    setup: Setup
    assignment: str
    model: str  # as `compare` names it


@dataclasses.dataclass(frozen=True)
class Design:
    as_published: bool = False
    quick: bool = False

    @property
    def mode(self) -> str:
        return "as published" if self.as_published else "strict"

    @property
    def paths(self) -> pktjax.PathSettings:
        paths = pktjax.PathSettings(
            unparsable="no-paths" if self.as_published else "recover", keep="first"
        )
        return dataclasses.replace(paths, max_paths=_QUICK_PATHS) if self.quick else paths

    def grid(self, tuned: bool) -> pktjax.Grid:
        if self.quick:
            return _QUICK_TUNED if tuned else _QUICK_FIXED
        return GRIDS["paper" if tuned else "fixed"]

    def arguments(self, setup: Setup) -> dict[str, Any]:
        """For `compare`, whose own seeds and splits are the paper's."""
        grid, flaws = self.grid(setup.tuned), ("file-order",) * setup.file_order
        if not self.as_published:
            features = pktjax.FeatureSettings(self.paths, context=setup.length)
            return {"grid": grid, "flaws": flaws, "features": features}
        return {
            "grid": grid,
            "flaws": (*AS_PUBLISHED["tables-3-5" if setup.tuned else "table-2"], *flaws),
            "features": pktjax.FeatureSettings(self.paths),
            "window": setup.length,
        }

    def about_mode(self, length: int) -> str:
        if self.as_published:
            return (
                f"As published, with L = {length}: only a student's last L attempts are kept, "
                "padded on the left, and code that does not parse has no paths."
            )
        return (
            f"Strict, with L = {length}: every attempt is trained on and scored, and a prediction "
            "reads at most the L latest earlier attempts."
        )

    def about_trimming(self, tuned: bool) -> str:
        grid = self.grid(tuned)
        schedule = f"{grid.runs} runs"
        if tuned:
            rates, dropouts = (
                " and ".join(map(str, x)) for x in (grid.learning_rate, grid.dropout)
            )
            schedule = (
                f"learning rates {rates}, dropout {dropouts}, at most {grid.max_epochs} epochs, "
                f"patience {grid.patience}"
            )
        return (
            f"Trimmed by --quick, so not the paper's protocol: {schedule}, embedding "
            f"{grid.settings['embedding'][0]}, {self.paths.max_paths} paths of a submission."
        )
