"""What a user sets on a model of their own reaches it, through grids, `fit` and saving."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import flax.linen as nn
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from skops.io import dumps

import pktjax
from pktjax.estimators.registry import variant_of
from pktjax.sweep import Trial, Workers, sweep
from tests.estimators.own_models import SAKT, FittedShare, Share
from tests.estimators.test_own_models import BIAS, TABLE


def p_correct(fitted, table=TABLE, **options):
    return pktjax.predict(fitted, table, **options).table["p_correct"]


def reloaded(fitted, folder, model):
    pktjax.save_model(fitted, folder)
    return pktjax.load_model(folder, model)


def counts(table):
    earlier = pktjax.Earlier(table)
    columns = {"tries": earlier.count(), "passes": earlier.total(table["correct"])}
    return pd.DataFrame(columns).assign(problem=table["problem"].astype("category"))


def numbers(table):
    return counts(table).drop(columns="problem")


@pytest.mark.parametrize(
    ("wrap", "name"),
    [(lambda x: x, "strength"), (lambda x: pktjax.Ensemble([x, "pfa"]), "Share.strength")],
    ids=["alone", "in an ensemble"],
)
def test_a_loaded_estimator_has_the_hyperparameters_that_it_was_fitted_with(tmp_path, wrap, name):
    model = wrap(Share())
    fitted = pktjax.fit(TABLE, model, tuned={variant_of(model).name: {"a": {name: 9.0}}})
    assert not np.allclose(p_correct(fitted), p_correct(pktjax.fit(TABLE, model)))
    loaded = fitted
    for folder in ("once", "again"):
        loaded = reloaded(loaded, tmp_path / folder, model)
        np.testing.assert_array_equal(p_correct(loaded), p_correct(fitted))


@dataclasses.dataclass(frozen=True)
class Shaped(Share):
    cap: float | None = 1e30  # which makes every prediction the same
    link: Callable = float
    learning_rate: float = 0.1
    inner: object = ()
    features: int = 2
    skills: "int | None" = 1
    scale: "float" = 1

    def fit(self, data, fold, seed):
        return FittedShare(0.5, self.link(self.cap or 4.0))


def test_none_is_a_value_that_a_grid_a_name_and_a_saved_model_keep(tmp_path):
    found = pktjax.compare(TABLE, Shaped(), grid={"cap": [1e30, None]})
    fitted = pktjax.fit(TABLE, Shaped(), tuned=found.settings)
    assert fitted.estimator.cap is reloaded(fitted, tmp_path, Shaped()).estimator.cap is None
    assert variant_of(f"{__name__}:Shaped+cap=None").estimator.cap is None


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (Shaped(link=abs), Shaped()),
        (Shaped(link=partial(max, 1.0)), Shaped(link=partial(max, 2.0))),
        (Shaped(link=lambda x: abs(x)), Shaped(link=lambda x: round(x))),
        (Shaped(inner=Share(3.0)), Shaped(inner=Share())),
        (pktjax.Tabular(LogisticRegression(), numbers), LogisticRegression()),
        (pktjax.Ensemble([Shaped(link=abs), "pfa"]), pktjax.Ensemble([Shaped(), "pfa"])),
    ],
    ids=["a field", "a partial", "a lambda", "a nested field", "features", "a member"],
)
def test_a_model_with_other_functions_is_not_loaded_in_place_of_the_saved(tmp_path, saved, other):
    reloaded(pktjax.fit(TABLE, saved), tmp_path, saved)
    with pytest.raises(pktjax.InputError, match="was saved with"):
        pktjax.load_model(tmp_path, other)


ONE_HOT = make_column_transformer((OneHotEncoder(), ["problem"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("classifier", "features"),
    [
        (make_pipeline(ONE_HOT, RandomForestClassifier(3)), counts),
        (HistGradientBoostingClassifier(max_iter=3), counts),
        (KNeighborsClassifier(), numbers),
    ],
    ids=["named columns", "a category", "a KD-tree"],
)
def test_a_classifier_is_loaded_whatever_its_rows_made_it_hold(tmp_path, classifier, features):
    fitted = pktjax.fit(TABLE, model := pktjax.Tabular(classifier, features))
    np.testing.assert_array_equal(p_correct(reloaded(fitted, tmp_path, model)), p_correct(fitted))


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("io", "open"),
        ("sklearn.datasets", "fetch_openml"),
        ("sklearn.utils", "shuffle"),  # a function
        ("sklearn.base", "defaultdict"),  # another package's class
    ],
)
def test_a_saved_classifier_may_hold_no_foreign_function_or_class(module, name):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(dumps(FunctionTransformer(numbers)))) as whole:
        schema = whole.read("schema.json").decode()
    with zipfile.ZipFile(changed, "w") as file:
        file.writestr("schema.json", schema.replace(__name__, module).replace("numbers", name))
    with pytest.raises(pktjax.InputError, match=f"holds {module}.{name}: not safe"):
        pktjax.Tabular(LogisticRegression()).unpacked(changed.getvalue())


@dataclasses.dataclass(frozen=True)
class MayReadHints(Share):
    hints: bool = False

    @property
    def columns(self):
        return ("hints",) * self.hints

    def fit(self, data, fold, seed):
        assert len(data.arrays) == self.hints
        return super().fit(data, fold, seed)


def test_a_grid_decides_what_a_model_reads_and_cannot_vary_it():
    found = pktjax.compare(TABLE, MayReadHints(), grid={"hints": True})
    assert pktjax.fit(TABLE, MayReadHints(), tuned=found.settings).estimator.hints
    with pytest.raises(pktjax.InputError, match="differ in 'column:hints'"):
        pktjax.compare(TABLE, MayReadHints(), grid={"hints": [True, False]})


def test_a_field_takes_what_its_annotation_allows_whatever_its_name_and_default(tmp_path):
    values = {"features": 0, "skills": None, "scale": 0.5}
    model = Shaped(strength=np.float64(3))
    tuned = json.loads(json.dumps(pktjax.compare(TABLE, model, grid=values).settings))
    loaded = reloaded(pktjax.fit(TABLE, model, tuned=tuned), tmp_path, model)
    assert loaded.estimator == dataclasses.replace(model, **values)
    with pytest.raises(pktjax.InputError, match="'scale' must be a number"):
        loaded.estimator.replace(scale="wide")
    with pytest.raises(pktjax.InputError, match="'features' must be a whole number"):
        variant_of(f"{__name__}:Shaped+features")


@dataclasses.dataclass(frozen=True)
class ByStudent(pktjax.Estimator):
    def fit(self, data, fold, seed):
        return StudentShares(data.table[fold.train].groupby("student")["correct"].mean())


@dataclasses.dataclass
class StudentShares(pktjax.Fitted):
    shares: pd.Series

    def predict(self, data):
        return {"p_correct": data.table["student"].map(self.shares)[::-1]}  # to be aligned


def student_number(table):
    return table["student"].str[1:].astype(int).to_numpy()[:, None]


@pytest.mark.parametrize(
    "model", [ByStudent(), pktjax.Tabular(DecisionTreeClassifier(), student_number)]
)
@pytest.mark.parametrize("context", [None, 2])
def test_a_model_sees_students_own_names_in_windows_unanswered_rows_and_live(model, context):
    fitted = pktjax.fit(TABLE, model, features=pktjax.FeatureSettings(context=context))
    shares = TABLE.groupby("student")["correct"].mean()
    table = TABLE.assign(correct=TABLE["correct"].mask(TABLE.index % 3 == 0))
    made = pktjax.predict(fitted, table).table
    np.testing.assert_allclose(made["p_correct"], table["student"].map(shares))
    assert (made["seen"].max() == 2) == bool(context)
    live, row = pktjax.Live(fitted), TABLE.iloc[0]
    state = live.update(live.start(), row)
    assert live.chance(state, "p0").p_correct == pytest.approx(shares[row["student"]])


@dataclasses.dataclass(frozen=True)
class Holding(Share):
    kind: str = "bfloat16"

    def fit(self, data, fold, seed):
        return Held(np.full(2, 0.3).astype(self.kind))

    def load(self, entry, arrays):
        return Held(arrays["array"])


@dataclasses.dataclass
class Held(pktjax.Fitted):
    array: np.ndarray

    def state(self):
        return {}, {"array": self.array}


def test_arrays_are_saved_exactly_or_refused(tmp_path):
    fitted = pktjax.fit(TABLE, Holding())
    arrays = (x.predictors["a"].array for x in (fitted, reloaded(fitted, tmp_path, Holding())))
    np.testing.assert_array_equal(*arrays, strict=True)
    with pytest.raises(pktjax.InputError, match="array is no array of numbers"):
        pktjax.save_model(pktjax.fit(TABLE, Holding(kind="str")), tmp_path / "text")


class Flagged(nn.Module):
    """With names that the training and `per_sequence` also use."""

    average: bool = False
    optimizer: str = "none"
    columns: int = 1

    @nn.compact
    def __call__(self, attempts, train=None):
        return self.param("bias", nn.initializers.zeros, ()) + self.average * attempts.visible


def test_a_packed_models_fields_are_its_own_whatever_they_are_called(tmp_path):
    plain, flagged = (pktjax.fit(TABLE, Flagged(x), epochs=1) for x in (False, True))
    assert not np.allclose(p_correct(plain), p_correct(flagged))
    loaded = reloaded(flagged, tmp_path, Flagged())
    np.testing.assert_array_equal(p_correct(loaded), p_correct(flagged))


def test_a_sweep_of_ones_own_takes_any_seed_and_names_what_it_lacks():
    prepared, dkt = pktjax.trainer(TABLE, "dkt+max_epochs=1").prepared, pktjax.models.DKT(2)

    def losses(model, fold):
        trials = [Trial(model, 0.1, 0.0, fold, seed) for seed in (0, 1)]
        with Workers() as workers:
            return {x.loss[0] for x in sweep(prepared, trials, None, workers)}

    assert len(losses(dkt, 0)) == 2
    for model, fold, message in ((dkt, 5, "no fold 5"), (pktjax.models.SimpleKT(), 0, "problems")):
        with pytest.raises(pktjax.InputError, match=message):
            losses(model, fold)


def test_a_model_that_a_dictionary_named_gets_its_winner():
    found = pktjax.compare(TABLE, {"mine": Share()}, grid={"strength": 7.0})
    fitted = pktjax.fit(TABLE, {"mine": Share()}, tuned=found.settings)
    assert (fitted.name, fitted.estimator.strength) == ("mine", 7)
    with pytest.raises(pktjax.InputError, match="no winner for Share, only for mine"):
        pktjax.fit(TABLE, Share(), tuned=found.settings)


def test_a_grid_says_what_reaches_no_model():
    def notes(model, grid):
        return " ".join(pktjax.compare(TABLE, model, grid=grid, intervals=False).run["notes"])

    trees, grid = HistGradientBoostingClassifier(max_iter=2), {"learning_rate": [0.01, 0.3]}
    assert "classifier's is classifier__learning_rate" in notes(trees, grid)
    assert "penalty is not used" in notes("pfa+penalty=1", {"penalty": [2, 3]})
    assert "not used" not in notes(Shaped(), grid) + notes("pfa", "paper")


def test_a_cap_on_context_binds_an_estimator_that_never_heard_of_it():
    table = pd.DataFrame({"student": "s", "assignment": "a", "problem": "p0"}, range(6))
    table = table.assign(order=range(6), correct=[1, 0, 0, 1, 1, 0])
    fitted = pktjax.fit(TABLE, Share())
    last_only = (table["correct"].shift() + TABLE["correct"].mean()) / 2
    np.testing.assert_allclose(p_correct(fitted, table, context=1)[1:], last_only[1:])
    assert not np.allclose(p_correct(fitted, table)[1:], last_only[1:])


def test_a_row_with_no_answer_needs_none_of_its_other_outcomes():
    fitted = pktjax.fit(TABLE, MayReadHints(hints=True))
    asked = TABLE.head(1).assign(order=99)
    answered, blank = asked, asked.assign(correct=np.nan, hints=np.nan)
    made = [p_correct(fitted, pd.concat([TABLE, x])).iloc[-1] for x in (answered, blank)]
    assert made[0] == made[1]
    with pytest.raises(pktjax.InputError, match="is not a number"):
        p_correct(fitted, pd.concat([TABLE, asked.assign(hints=np.nan)]))


@dataclasses.dataclass(frozen=True)
class Giving(pktjax.Estimator, pktjax.Fitted):
    predicts: Callable

    def fit(self, data, fold, seed):
        return self.predicts and self

    def predict(self, data):
        return self.predicts(np.full(len(data.table), 0.5))


class Misspelled(Share):
    grid: ClassVar = {"strenght": [1.0, 2.0]}


@dataclasses.dataclass
class Unfrozen(pktjax.Estimator):
    strength: float = 1.0


class Plain(pktjax.Estimator):
    def __init__(self, strength):
        self.strength = strength


def test_a_module_that_would_take_train_for_its_opposite_is_refused():
    class Inverted(nn.Module):
        def __call__(self, sequence, deterministic=True):
            return sequence.visible * 0.0

    with pytest.raises(pktjax.InputError, match=r"__call__\(self, sequence, train\)"):
        pktjax.models.per_sequence(Inverted())


@pytest.mark.parametrize(
    ("model", "grid", "message"),
    [
        (Giving(lambda p: {"p_correct": p, "correct": p > 0}), {}, "'correct', which is a column"),
        (Giving(lambda p: p), {}, "must give a dictionary"),
        (Giving(None), {}, "must return a pktjax.Fitted"),
        (Unfrozen(), {}, "must be a frozen dataclass"),
        (Plain(2.0), {}, "must be a frozen dataclass"),
        (SAKT(), {}, "give it as per_sequence"),
        (Misspelled(), {}, "no setting 'strenght'"),
        (BIAS, {"optimizer": [optax.adamw]}, "each choice as a model of its own"),
        (Share(), {"strength": [(1, 2), (3,)]}, "each choice as a model of its own"),
        (pktjax.Tabular(LogisticRegression(), lambda x: x[["age"]]), {}, "attempts lack.*age"),
    ],
)
def test_a_likely_mistake_is_named(model, grid, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.compare(TABLE, model, grid=grid, audit=False)
