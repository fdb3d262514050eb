"""A comparison's winners, as `settings.json` holds them and `fit` takes them."""

import copy
from collections.abc import Mapping
from typing import Any

from pktjax.errors import InputError
from pktjax.estimators import runs
from pktjax.estimators.grid import grid_from
from pktjax.estimators.hyperparameters import SCHEDULE
from pktjax.estimators.interface import Estimator
from pktjax.estimators.registry import Variant

Winners = Mapping[str, Mapping[str, Mapping[str, Any]]]  # by model and assignment
THE_LOG = "the log"  # in a winner, how that was read and encoded; no field can have this name


def settings_of(winner: Estimator) -> dict[str, Any]:
    """The hyperparameters that `fit` needs to make `winner` again."""
    return winner.describe() | schedule_of(winner)


def schedule_of(estimator: Estimator) -> dict[str, Any]:
    return {name: x for name, x in estimator.hyperparameters().items() if name in SCHEDULE}


def with_paths(tuned: Winners, given: Mapping[str, Any]) -> Winners:
    """With these fields of `PathSettings`, which `features` cannot set back to their defaults."""
    changed = {model: copy.deepcopy(winners_of(tuned, model)) for model in tuned}
    for winner in (x for own in changed.values() for x in own.values() if THE_LOG in x):
        winner[THE_LOG]["features"]["paths"].update(given)
    return changed


def winners_of(tuned: Winners | None, model: str) -> dict[str, dict[str, Any]]:
    try:
        every = {x: {name: dict(y) for name, y in own.items()} for x, own in (tuned or {}).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("The settings are not those of a comparison.") from error
    if every and model not in every:
        raise InputError(
            f"The settings hold no winner for {model}, only for {', '.join(every)}. Give --model "
            "as it was given to `compare`: in Python, as {name: model} if a dictionary named it."
        )
    return every.get(model, {})


def winner_on(
    variant: Variant, winners: Mapping[str, dict[str, Any]], assignment: str
) -> Estimator:
    if assignment not in winners:
        advice = "Give --model, --assignment and --pool as they were given to `compare`."
        if not winners:
            advice += " It hands on no winner that a flaw or a leak touched."
        elif runs.POOLED in winners:
            advice = "The comparison was pooled, so give --pool."
        raise InputError(
            f"The settings hold no winner for {variant.name} on assignment {assignment!r}. {advice}"
        )
    values = {k: x for k, x in winners[assignment].items() if k != THE_LOG}
    grid = grid_from(values)
    winner, *others = grid.candidates(variant, search=False)
    winner.check_names(grid.settings)
    if others:
        raise InputError("`fit` takes one value for each setting; `compare` searches several.")
    return winner
