"""How far a fitted BKT's parameters would move with other students. See docs/mastery.md.

Each replicate gives the students random weights (Rubin's Bayesian bootstrap) and is fitted again,
as one more fold of the batch. `P` parameters are as in `SkillModel.values`, with `R` replicates.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.bkt import BKTParams
from pktjax.bkt.em import Constraints
from pktjax.bkt.settings import FIRST_ANSWER, PLACES
from pktjax.estimators.bkt.batch import run_batch
from pktjax.estimators.bkt.classes import (
    Classes,
    Labels,
    by_first_answer,
    classes_of,
    starts_afresh,
)
from pktjax.estimators.bkt.skill_model import SkillModel, bounds_of
from pktjax.estimators.bkt.trees import grow_forest
from pktjax.features.earlier import Answers, answers_of
from pktjax.sorting import spread

_PSEUDO_COUNTS = 2.0  # of each replicate, at a value drawn anywhere within the bounds
_STOPPING = {"starts": 1, "tolerance": 1e-3, "max_iterations": 200}
_ANSWERS, _ANSWERS_PER_CLASS, _FEWEST_STUDENTS = 2000, 15, 100  # in the sample of one skill
_SKILLS_AT_ONCE = 256
_DESIGN_EFFECT = 2  # real students differ more than a stand-in's, and so each tells less


class _Sample(NamedTuple):
    answers: Answers
    classes: Classes
    is_whole: np.ndarray  # [skills] it holds that skill's training answers, all of them


def is_training_log(fitted: SkillModel, table: pd.DataFrame, skills: pd.Index) -> bool:
    """Whether rows that the model was trained on are all that it had of `skills`."""
    if table.empty:
        return False
    answers = answers_of(table)
    found = pd.Series(np.bincount(answers.skill), answers.skills)
    recorded = fitted.skills[fitted.skills["skill"].isin(skills)]
    return bool((recorded["skill"].map(found) == recorded["answers"]).all())


def draw_parameters(
    fitted: SkillModel,
    skills: pd.Index,
    training: pd.DataFrame | None,
    replicates: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[P, R] Draws for `skills`. A parameter that no answer bears on lies anywhere in its bounds.

    Args:
        training: The training log. With None, a simulated one stands in for it.
    """
    low, high = _bounds(fitted)
    # Jeffreys's prior. Averaged with the data, uniform draws would seldom reach a bound.
    draws = low[:, None] + (high - low)[:, None] * rng.beta(0.5, 0.5, (len(low), replicates))
    recorded = fitted.skills[fitted.skills["skill"].isin(skills)].set_index("skill")
    parts = [recorded[x : x + _SKILLS_AT_ONCE] for x in range(0, len(recorded), _SKILLS_AT_ONCE)]
    if training is None:
        samples: Iterator[_Sample] = (_simulate(fitted, x, rng) for x in parts)
    else:
        samples = _subsample(fitted, parts, training, rng)
    for part, sample in zip(parts, samples, strict=True):
        students = part["students"].to_numpy() / (_DESIGN_EFFECT if training is None else 1)
        _refit(fitted, sample, students, draws, rng)
    _follow_classes(fitted, draws)
    return draws.clip(low[:, None], high[:, None])


def _refit(
    fitted: SkillModel,
    sample: _Sample,
    students: np.ndarray,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Replaces the `draws` that the sample bears on, which are the pseudo-counts' targets."""
    model, answers = fitted.model, sample.answers
    is_first = answers.position == 0
    skill, sequence = answers.skill[is_first], np.cumsum(is_first) - 1
    # One sequence stands for this many students, each of whom has an exponential weight.
    worth = (students / np.bincount(skill))[skill]
    weights = (rng.gamma(worth) if x else worth for x in range(1 + draws.shape[1]))
    afresh = starts_afresh(model, answers)
    forest = grow_forest(answers, sample.classes, afresh, (x[sequence] for x in weights))

    places = fitted.matrix_places(answers.skills, sample.classes, forest.matrices)
    low, high = (x[..., None, None] for x in bounds_of(model, answers.skills, forest.matrices))
    own = fitted.values[places][..., None]
    toward = np.concatenate([own, draws[places]], axis=2)
    # From scattered starts, EM that stops early leaves intervals too wide, and never too narrow.
    starts = (own + toward)[..., None] / 2
    constraints = Constraints(low, high, toward[..., None], _PSEUDO_COUNTS * (low < high))
    quick = dataclasses.replace(model, **_STOPPING)  # type: ignore[arg-type]
    probs = run_batch(forest, starts, constraints, quick, 0, lambda: None).probs[..., 0]

    # A sample's own fit is not the model's. On this scale, shifting it keeps a share's variance.
    angles, own = np.arcsin(np.sqrt(probs)), np.arcsin(np.sqrt(own))
    shift = np.where(sample.is_whole[forest.matrices.skill, None, None], 0, own - angles[..., :1])
    is_free = (low < high)[..., 0, 0]
    draws[places[is_free]] = np.sin((angles[..., 1:] + shift)[is_free].clip(0, np.pi / 2)) ** 2


def _sample_sizes(fitted: SkillModel, part: pd.DataFrame) -> np.ndarray:
    """[skills] As many students as show the spread well, so that time has a bound."""
    classes = fitted.classes["skill"].value_counts().reindex(part.index, fill_value=0)
    answers = np.maximum(_ANSWERS, _ANSWERS_PER_CLASS * classes)
    return np.maximum(answers * part["students"] // part["answers"], _FEWEST_STUDENTS).to_numpy()


def _subsample(
    fitted: SkillModel, parts: list[pd.DataFrame], table: pd.DataFrame, rng: np.random.Generator
) -> Iterator[_Sample]:
    answers = answers_of(table)
    classes = classes_of(fitted.model, table, answers, fitted.problem_classes)
    is_first = answers.position == 0
    skill, sequence = answers.skill[is_first], np.cumsum(is_first) - 1
    rank = pd.Series(rng.random(len(skill))).groupby(skill).rank(method="first").to_numpy()
    for part in parts:
        number, sizes = part.index.get_indexer(answers.skills), _sample_sizes(fitted, part)
        kept = (rank <= np.append(sizes, 0)[number[skill]])[sequence]
        own = Answers(part.index, number[answers.skill[kept]], *(x[kept] for x in answers[2:]))
        labels = Classes(*(x and Labels(x.codes[kept], x.names) for x in classes))
        yield _Sample(own, labels, sizes >= part["students"].to_numpy())


def _simulate(fitted: SkillModel, part: pd.DataFrame, rng: np.random.Generator) -> _Sample:
    """Students who answer as the model says, with its mean length and its shares of classes."""
    skill = spread(np.minimum(_sample_sizes(fitted, part), 20 * part["students"].to_numpy()))[0]
    mean = (part["answers"] / part["students"]).to_numpy()[skill]
    # Long sequences must not identify here what the real ones did not.
    even = np.floor(mean + rng.random(len(mean))).astype(int)
    lengths = np.where(part["identified"].to_numpy()[skill], rng.geometric(1 / mean), even)
    student, position = spread(lengths)
    correct = np.zeros(len(student), bool)
    answers = Answers(part.index, skill[student], student, student, correct, position)
    classes = Classes(*(_draw_labels(fitted, answers, family, rng) for family in range(3)))

    values, by_answer = fitted.values, fitted.model.prior_by == FIRST_ANSWER
    known, rows = np.zeros(len(student), bool), np.flatnonzero(position == 0)
    for step in range(lengths.max()):
        if step <= by_answer:
            classes = classes._replace(prior=by_first_answer(answers)) if by_answer else classes
            params = BKTParams(*(values[x] for x, _ in fitted.locate(answers, classes)))
            p_known = params.prior[rows]
        else:
            p_known = np.where(known[rows - 1], 1 - params.forget[rows - 1], params.learn[rows - 1])
        known[rows] = rng.random(len(rows)) < p_known
        p_correct = np.where(known[rows], 1 - params.slip[rows], params.guess[rows])
        correct[rows] = rng.random(len(rows)) < p_correct
        rows = rows[lengths[student[rows]] > step + 1] + 1
    return _Sample(answers, classes, np.zeros(len(part), bool))


def _draw_labels(
    fitted: SkillModel, answers: Answers, family: int, rng: np.random.Generator
) -> Labels | None:
    names = [x for x, own in zip(BKTParams._fields, PLACES[0], strict=True) if own == family]
    rows = fitted.classes[fitted.classes["parameter"].isin(names)]
    if rows.empty:
        return None
    code, labels = pd.factorize(rows["class"])
    codes, of_skill = np.zeros(len(answers.skill), np.intp), rows.groupby("skill").indices
    ends = np.searchsorted(answers.skill, np.arange(len(answers.skills) + 1))
    for name, start, end in zip(answers.skills, ends, ends[1:], strict=False):
        if name in of_skill:
            trials = rows["trials"].to_numpy()[of_skill[name]].clip(min=0)
            codes[start:end] = rng.choice(
                code[of_skill[name]], end - start, p=trials / trials.sum()
            )
    return Labels(codes, pd.Index(labels))


def _follow_classes(fitted: SkillModel, draws: np.ndarray) -> None:
    """A skill's own parameter moves by the mean of its classes' moves."""
    values, trials = fitted.values[:, None], fitted.classes["trials"].to_numpy(float)
    for name, rows in fitted.classes.groupby("parameter").indices.items():
        skill, skills = pd.factorize(fitted.classes["skill"].iloc[rows])
        place = fitted.places(str(name), skills, skill, None)[0]
        weight = trials[rows] + 1e-9
        share = weight / np.bincount(skill, weight)[skill]
        draws[place] = values[place]
        np.add.at(draws, place, share[:, None] * (draws[rows] - values[rows]))


def _bounds(fitted: SkillModel) -> np.ndarray:
    """[2, P]"""
    model, classes = fitted.model, fitted.classes
    skills = pd.Index([*fitted.skills["skill"]])
    bounds = np.array([*model.bounds_by_skill(skills), model.bounds()])
    field = pd.Index(BKTParams._fields).get_indexer(pd.Index(classes["parameter"]))
    of_classes = bounds[skills.get_indexer(pd.Index(classes["skill"])), :, field]
    return np.hstack([of_classes.T, *bounds])
