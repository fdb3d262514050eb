"""A cell of the leaderboard is one model on one data set. Its files are all that a run keeps."""

import json
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from pktjax.estimators.interface import Estimator
from pktjax.estimators.registry import MODELS, variant_of
from pktjax.writing.files import read_json
from ranking.data_sets import DATA_SETS

ENSEMBLE = "ensemble"
MEMBERS = tuple(MODELS[ENSEMBLE].parts)


class Options(NamedTuple):
    folds: int
    search: bool
    stride: int
    jobs: int
    precision: Any


class Cell(NamedTuple):
    out: Path
    data: str
    model: str

    def __str__(self) -> str:
        return f"{self.data} {self.model}"

    def file(self, suffix: str) -> Path:
        """Its figures are .json, what it printed is .log, and a member's probabilities are .npz."""
        folder = "cells" if suffix == ".json" else "work"
        return self.out / folder / f"{self.data}.{quote(self.model, '+=')}{suffix}"

    @property
    def estimator(self) -> Estimator:
        return variant_of(self.model).estimator

    @property
    def members(self) -> list["Cell"]:
        """The cells that it is made from. A course's ensemble trains on folds of its own."""
        is_made = self.model == ENSEMBLE and not DATA_SETS[self.data].is_course
        return [self._replace(model=name) for name in MEMBERS if is_made]

    @property
    def is_possible(self) -> bool:
        """The leaderboard makes no knowledge vectors, and only a course has code."""
        lacking = {"knowledge"} if DATA_SETS[self.data].is_course else {"knowledge", "paths"}
        return lacking.isdisjoint(self.estimator.inputs)

    def is_done(self, options: Options) -> bool:
        """Whether it was run, and no less thoroughly than `options` ask."""
        if not self.file(".json").exists():
            return False
        done = read_json(self.file(".json"))
        is_trained = done["folds_asked"] >= options.folds and done["search"] >= options.search
        return is_trained and done["stride"] <= options.stride


def finished_in(out: Path) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(out.glob("cells/*.json"))]
