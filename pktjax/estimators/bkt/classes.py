"""Which class's parameters each answer takes, found without reading its outcome."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.bkt.settings import BKT, FIRST_ANSWER
from pktjax.errors import InputError
from pktjax.features.earlier import Answers
from pktjax.reading.table import as_text, plain, shorten

_KNOWN_BEFOREHAND = ("problem", "skill", "assignment")
_NEVER_A_CLASS = ("correct", "score", "tests", "code", "student", "row")
_SMALLEST_GROUP = 3  # students; two may be namesakes
FIRST_ANSWERS = pd.Index(["after a wrong first answer", "after a right first answer", "first"])


class Labels(NamedTuple):
    codes: np.ndarray  # [N] a place in `names`, for each answer
    names: pd.Index


class Classes(NamedTuple):
    """In the order of `PLACES`. None where one class serves all."""

    prior: Labels | None
    learn: Labels | None  # of the transition that follows the answer
    guess: Labels | None


def refuse_personal_classes(model: BKT, table: pd.DataFrame) -> None:
    """A model keeps its classes' names, so they must not be students', in any disguise."""
    for setting in ("prior_by", "learn_by", "guess_by"):
        name = getattr(model, setting)
        if not name or plain(name) in _KNOWN_BEFOREHAND:
            continue
        if (setting, name) == ("prior_by", FIRST_ANSWER):
            continue
        if _identifies_students(table, _column(table, setting, name)):
            raise InputError(
                f"BKT's {setting}={name} would put students' names, or labels that point to them, "
                f"into the model: most of its values belong to fewer than {_SMALLEST_GROUP} "
                "students. Give a column of larger groups, or prior_by=first-answer."
            )


def _identifies_students(table: pd.DataFrame, values: pd.Series) -> bool:
    label, labels = pd.factorize(values, use_na_sentinel=False)
    student, students = pd.factorize(table["student"])
    holders = np.bincount(pd.unique(student * len(labels) + label) % len(labels))
    rare = holders < np.clip(len(students), 2, _SMALLEST_GROUP)
    if holders.sum() <= 1.1 * len(students):  # one value each, but for a few respellings
        return bool(rare.mean() > 0.5)
    # A count with a long tail has rare values too, and so has a template in a small log.
    problem, problems = pd.factorize(table["problem"])
    of_problems = len(pd.unique(problem * len(labels) + label)) == len(problems)
    return not of_problems and bool(np.average(rare, weights=holders) > 0.5)


def problem_classes(model: BKT, table: pd.DataFrame) -> pd.Series | None:
    """Each problem's `guess_by` class. Predictions look it up here, never in their own row."""
    if not model.guess_by or plain(model.guess_by) in _KNOWN_BEFOREHAND:
        return None
    return _constant_for_each("problem", table, "guess_by", model.guess_by)


def classes_of(
    model: BKT, table: pd.DataFrame, answers: Answers, of_problems: pd.Series | None
) -> Classes:
    def labels(values: pd.Series) -> Labels:
        codes, names = pd.factorize(values, sort=True, use_na_sentinel=False)
        return Labels(codes[answers.attempt], pd.Index(names))

    prior = learn = guess = None
    if model.prior_by == FIRST_ANSWER:
        prior = by_first_answer(answers)
    elif model.prior_by:
        groups = _constant_for_each("student", table, "prior_by", model.prior_by)
        prior = labels(table["student"].map(groups))
    if model.learn_column:
        learn = labels(_column(table, "learn_by", model.learn_column))
        learn = _in_pairs(learn, answers) if model.pairs else learn
    if of_problems is not None:
        guess = labels(table["problem"].map(of_problems))
    elif model.guess_by:
        guess = labels(_column(table, "guess_by", model.guess_by))
    return Classes(prior, learn, guess)


def pair_name(earlier: str | None, value: str) -> str:
    """A student's first answers on a skill follow nothing, and share one class."""
    return "first" if earlier is None else json.dumps([earlier, value], ensure_ascii=False)


def _in_pairs(labels: Labels, answers: Answers) -> Labels:
    names, keys = labels.names.tolist(), np.roll(labels.codes, 1) * len(labels.names) + labels.codes
    codes, pairs = pd.factorize(np.where(answers.position == 0, -1, keys), sort=True)
    places = zip(*np.divmod(pairs, len(names)), strict=True)
    named = [pair_name(None if one < 0 else names[one], names[other]) for one, other in places]
    return Labels(codes, pd.Index(named))


def starts_afresh(model: BKT, answers: Answers) -> np.ndarray:
    """[N] True where mastery is a prior. A first answer can choose only the second's."""
    return answers.position <= (model.prior_by == FIRST_ANSWER)


def by_first_answer(answers: Answers) -> Labels:
    """Each answer's prior: one for all first answers, and then the one that the first chose."""
    earlier = np.roll(answers.correct, 1).astype(np.intp)
    return Labels(np.where(answers.position == 0, 2, earlier), FIRST_ANSWERS)


def chosen_by_first(answers: Answers) -> Labels:
    """The prior that each answer would choose, as a first answer."""
    return Labels(answers.correct.astype(np.intp), FIRST_ANSWERS)


def _column(table: pd.DataFrame, setting: str, name: str) -> pd.Series:
    found = name if name in table else next((x for x in table if plain(x) == plain(name)), None)
    if found is None:
        raise InputError(
            f"BKT's {setting} names {name!r}, but the attempts have no such column. (Of a tutor's "
            "export, columns that tell how an answer went, such as its hints, are not read.)"
        )
    return as_text(table[found]).str.strip()


def _constant_for_each(owner: str, table: pd.DataFrame, setting: str, name: str) -> pd.Series:
    advice = f" For a prior from the first answer, give prior_by={FIRST_ANSWER}."
    advice *= setting == "prior_by"
    if plain(name) in _NEVER_A_CLASS:
        raise InputError(f"BKT's {setting}={name} would read the answer that it predicts.{advice}")
    pairs = pd.DataFrame({owner: table[owner], "class": _column(table, setting, name)})
    classes = pairs.drop_duplicates().set_index(owner)["class"]
    if classes.index.has_duplicates:
        raise InputError(
            f"BKT's {setting} needs one value for each {owner}, or it could reveal the answer. "
            f"{name!r} has several for {shorten(classes.index[classes.index.duplicated()][0])}."
            f"{advice}"
        )
    return classes
