"""`fit`: one model for each assignment of a log."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pktjax.errors import InputError, check_whole
from pktjax.estimators import runs
from pktjax.estimators.fitted import Fitted
from pktjax.estimators.grid import check_same_inputs
from pktjax.estimators.interface import Estimator, Task
from pktjax.estimators.registry import AnyModel, variant_of
from pktjax.estimators.runs import Seeds
from pktjax.estimators.training_log import Digests, digests_of, read_alike, skills_by_problem
from pktjax.estimators.tuning import tune
from pktjax.estimators.winners import THE_LOG, Winners, settings_of, winner_on, winners_of
from pktjax.features.building import Features, FeatureSettings, build_features
from pktjax.features.knowledge import Vectors
from pktjax.features.planning import Fold
from pktjax.models.kernels.products import Precision
from pktjax.progress import Progress
from pktjax.reading import Data
from pktjax.reading.log import TEST
from pktjax.reading.merging import skills_in
from pktjax.sweep import Workers, workers_on
from pktjax.tables import briefly, joined, keyed, marked_as


class FittedModel(NamedTuple):
    name: str
    estimator: Estimator  # the first assignment's; the others' differ at most in hyperparameters
    predictors: dict[str, Fitted]  # by assignment, or one for all if pooled
    pooled: bool
    features: FeatureSettings
    knowledge_width: int | None
    reading: dict[str, Any]  # the keywords of `read_log` that its training log was read with
    problems: dict[str, list[str]]  # by the log's own assignments, even if they were pooled
    skills_of: dict[str, str]  # by problem
    digests: dict[str, Digests]  # by assignment
    run: dict[str, Any]  # its "trainings" has a record for each assignment

    @property
    def model(self) -> Any:
        return self.estimator.model

    @property
    def parameters(self) -> pd.DataFrame:
        """BKT's, with how each fit went: a row for each assignment and skill."""
        return self._table("parameters")

    @property
    def class_parameters(self) -> pd.DataFrame:
        """BKT's, with `guess_by`, `learn_by` or `prior_by`: a row for each class's parameter."""
        return self._table("class_parameters")

    @property
    def assignment_of(self) -> dict[str, str]:
        """By problem, for those that training had in only one."""
        pairs = pd.Series(self.problems, dtype=object).explode().drop_duplicates(keep=False)
        return dict(zip(pairs, pairs.index, strict=True))

    @property
    def skills(self) -> list[str] | None:
        """The only ones that it reads, if `fit` was given any."""
        return self.run.get("settings", {}).get("skills")

    def known(self, assignment: str) -> dict[str, Sequence[str]]:
        """The names that it was trained on, under "problem" and "skill", the main one first."""
        index, known = self.features.index or "problem", self.predictors[assignment].known()
        return {index if column == "item" else column: names for column, names in known.items()}

    def _table(self, name: str) -> pd.DataFrame:
        return marked_as(self.run, table_of(self.predictors, name, "assignment"))

    def __repr__(self) -> str:
        return briefly(f"FittedModel {self.name}", pd.DataFrame(self.run["trainings"]))


def table_of(fits: Mapping[Any, Fitted], name: str, key: str) -> pd.DataFrame:
    """One of `Fitted.tables` for all of `fits`, whose keys go in the column `key`."""
    tables = {label: fitted.tables().get(name) for label, fitted in fits.items()}
    return joined([keyed(x, **{key: label}) for label, x in tables.items() if x is not None])


def fit(
    data: Data,
    model: AnyModel = "dkt",
    *,
    assignments: str | Sequence[str] | None = None,
    skills: str | Sequence[str] | None = None,
    pool: bool = False,
    epochs: int | None = None,
    forget: bool = False,
    start: FittedModel | None = None,
    tuned: Winners | None = None,
    learning_rate: float | None = None,
    dropout: float | None = None,
    batch_size: int | None = None,
    seeds: Seeds | None = None,
    features: FeatureSettings | None = None,
    vectors: Vectors | None = None,
    memory: float | None = None,
    precision: Precision = "float32",
    cluster: Any = None,
    progress: Progress | None = None,
    reading: Mapping[str, Any] | None = None,
) -> FittedModel:
    """Fits one model for each assignment. A network stops early on a seeded fifth of the students.

    Every student of `data` bears on the result, so it can be scored fairly only on others.

    Args:
        model: For one that a dictionary named in `compare`, `{name: model}`.
        skills: Only attempts with these skills are read, now and whenever the model is used.
        forget: For BKT, the same as "bkt+forget".
        start: For BKT, an earlier fit. EM starts from it, for the skills that it has.
        epochs: Trains exactly this many epochs, on every student, with no early stop.
        tuned: `Comparison.settings`. Each assignment gets its winning hyperparameters, and the log
            is read, narrowed to `skills` and encoded as the comparison's was.
        learning_rate, dropout, batch_size: They override `tuned`, and the defaults of `Network`.
        reading: Keywords of `read_log`. They override `tuned`, as do the `features` that are
            not the defaults.

    The other arguments are as in `compare`.

    Example:
        >>> pktjax.save_model(pktjax.fit("log.csv", "best-lr"), "model")
        >>> pktjax.load_model("model").name
        'best-lr'
    """
    variant, seeds, progress = variant_of(model), seeds or Seeds(), progress or Progress()
    if forget and not variant.estimator.hyperparameters().get("forget"):
        variant = variant._replace(name=f"{variant.name}+forget").fixing(forget=True)
    if epochs is not None:
        check_whole("The number of epochs", epochs)
    notes, estimator = runs.Notes(progress), variant.estimator
    given = {"learning_rate": learning_rate, "dropout": dropout, "batch_size": batch_size}
    given = {name: x for name, x in (given | {"max_epochs": epochs}).items() if x is not None}
    if idle := sorted(given.keys() - estimator.hyperparameters().keys()):
        notes.say(f"These do not apply to {variant.name}: {', '.join(idle)}.")
    names = {x: x.rpartition(".")[2] for x in estimator.hyperparameters()}  # a member's too
    variant = variant.fixing(**{x: given[name] for x, name in names.items() if name in given})
    if reason := estimator.why_not_saved():
        notes.say(f"{variant.name} can be fitted, but not saved: {reason}.")

    winners = winners_of(tuned, variant.name)
    compared = next(iter(winners.values()), {}).get(THE_LOG, {})
    log = runs.open_log(read_alike(data, compared.get("reading", {}), reading or {}), notes)
    skills = compared.get("skills") if skills is None else skills
    table = runs.with_skills(log, runs.select(log, assignments, pool), skills)
    if log.splits is not None:
        tested = log.splits["student"][log.splits["split"] == TEST]
        table = table[~runs.rows_of(table, tested)]
        notes.say(f"The {len(tested):,} test students of the data's own split are left out.")
    chosen = {
        name: variant.estimator if tuned is None else winner_on(variant, winners, name)
        for name in sorted(table[runs.GROUP].unique())
    }
    check_same_inputs(variant.name, chosen.values())
    for own in dict.fromkeys(chosen.values()):
        own.check(log)
    estimator = next(iter(chosen.values()))
    if start is not None:
        first, *others = start.predictors.values()  # an only fit starts every assignment
        earlier = start.predictors.get if others else lambda _: first
        chosen = {name: x.started_from(earlier(name)) for name, x in chosen.items()}
        if not any(map(earlier, chosen)):
            raise InputError(
                f"The model given to --start has fits for {', '.join(start.predictors)}, and so "
                "none for these assignments. Give --pool to both models, or to neither."
            )
        known = {x for name in start.predictors for x in start.known(name).get("skill", ())}
        if not any(known.intersection(skills_in(x)) for x in table["skill"].unique()):
            raise InputError(f"{log.name}: has none of the skills of the model given to --start.")
    settings = (features or FeatureSettings()).over(compared.get("features", {}))
    built = build_features(log, table, estimator.inputs, settings, vectors)
    notes.say(*built.notes)

    parts = {name: built.where(built.table[runs.GROUP] == name) for name in chosen}
    with workers_on(cluster, memory=memory, precision=precision, progress=progress) as workers:
        progress.expect(len(chosen))
        one = partial(_fit_one, estimator.stops_early and epochs is None, seeds, workers, notes)
        jobs = [partial(one, parts[x], chosen[x], runs.label_of(x, variant.name)) for x in chosen]
        fits, trainings = zip(*workers.side_by_side(jobs), strict=True)
    run = runs.record(
        log,
        (flaw for x in chosen.values() for flaw in x.flaws),
        notes,
        workers.device,
        inputs=built.inputs,
        command="fit",
        seeds=dataclasses.asdict(seeds),
        settings={
            "model": variant.name,
            "pool": pool,
            "skills": runs.names_in(skills),
            "epochs": epochs,
            "start": start and start.name,
            "precision": precision,
            "features": dataclasses.asdict(built.settings),
        },
        trainings=[{"assignment": name, **x} for name, x in zip(chosen, trainings, strict=True)],
    )
    return FittedModel(
        name=variant.name,
        estimator=next(iter(chosen.values())),
        predictors=dict(zip(chosen, fits, strict=True)),
        pooled=pool,
        features=built.settings,
        knowledge_width=None if built.vectors is None else built.vectors.shape[1],
        reading=run["reading"],
        problems={str(k): sorted(x.unique()) for k, x in table.groupby("assignment")["problem"]},
        skills_of=skills_by_problem(log, table),
        digests={name: digests_of(part.table) for name, part in parts.items()},
        run=run,
    )


def _fit_one(
    stops_early: bool,
    seeds: Seeds,
    workers: Workers,
    notes: runs.Notes,
    data: Features,
    estimator: Estimator,
    label: str,
) -> tuple[Fitted, dict[str, Any]]:
    table, every = data.table, np.ones(len(data.table), bool)
    fold = Fold(every, ~every, ~every)
    if stops_early:
        fold = runs.with_validation(table, every, seeds.split)
    tuned = tune(Task(data, [fold], [seeds.weights], workers, label), [estimator])
    (figures,) = tuned.trainings.drop(columns=["fold", "chosen"]).dropna(axis=1).to_dict("records")
    if figures.pop("diverged"):
        when = f" in epoch {figures['epochs']}" if "epochs" in figures else ""
        raise InputError(f"{label}: training diverged{when}. Lower the learning rate.")
    fitted = tuned.fitted[0]
    parameters = fitted.tables().get("parameters", pd.DataFrame())
    notes.say(*(f"{label}: {doubt}" for doubt in estimator.doubts_about(parameters)))
    known = fitted.known()
    seen = known.get("item") or known.get(data.settings.index or "") or ()
    if stops_early and (
        unseen := len({*data.item_names()} - {*data.where(fold.train).item_names(), *seen})
    ):
        notes.say(
            f"{label}: only the students held out for early stopping attempted {unseen:,} of "
            f"the {data.settings.index}s, which will count as unseen. --epochs trains on all."
        )
    sizes: dict[Any, Any] = {
        "training_students": table["student"][fold.train].nunique(),
        "validation_students": table["student"][fold.validation].nunique(),
        "skills": len(parameters) or None,
    }
    sizes = {name: x for name, x in sizes.items() if x is not None} | figures
    return fitted, sizes | settings_of(estimator)
