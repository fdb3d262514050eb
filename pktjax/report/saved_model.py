"""A fitted model as a folder: arrays in safetensors, all else in JSON, and nothing that runs."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from pktjax.arrays.attempts import Sizes
from pktjax.arrays.features import FeatureSettings
from pktjax.arrays.vocabulary import Vocabulary
from pktjax.baselines import Regression
from pktjax.bkt import BKT
from pktjax.code import PathSettings
from pktjax.errors import InputError
from pktjax.evaluation.direct import Direct
from pktjax.evaluation.fitting import FittedModel
from pktjax.evaluation.predictor import Predictor
from pktjax.models.baselines import Baseline
from pktjax.models.contract import name_of
from pktjax.models.registry import (
    MODELS,
    AnyModel,
    built_in_name,
    settings_of,
    variant_of,
    with_settings,
)
from pktjax.report.files import Where, model_files, read_json, write_files
from pktjax.skills import SkillModel

FORMAT_VERSION = 1


def save_model(fitted: FittedModel, folder: Where, *, overwrite: bool = False) -> None:
    """Writes the arrays as safetensors and the rest as JSON, with BKT's parameters as CSV too."""
    entries, tensors_of = zip(*map(_pack, fitted.predictors.values()), strict=True)
    arrays = {str(number): own for number, own in enumerate(tensors_of)}
    # safetensors would save a transposed array with wrong values.
    flat = {name: np.asarray(x, order="C") for name, x in flatten_dict(arrays, sep="/").items()}
    tensors = safetensors.numpy.save(flat)
    description = {
        "format_version": FORMAT_VERSION,
        "name": fitted.name,
        "built_in": built_in_name(fitted.model),
        "class": name_of(fitted.model),
        "pooled": fitted.pooled,
        "features": dataclasses.asdict(fitted.features),
        "knowledge_width": fitted.knowledge_width,
        "assignments": dict(zip(fitted.predictors, entries, strict=True)),
        "tensors_sha256": hashlib.sha256(tensors).hexdigest(),
    }
    # BKT's tables are for people; `load_model` does not read them.
    tables = (x if len(x) else None for x in (fitted.parameters, fitted.class_parameters))
    contents = tensors, description, fitted.run, *tables
    write_files(dict(zip(model_files(folder), contents, strict=True)), overwrite, fitted.run)


def load_model(folder: Where, model: str | AnyModel | None = None) -> FittedModel:
    """Opens a saved model.

    Args:
        model: Your own model, if the folder holds one. A file never causes an import by itself.
    """
    tensors_file, description_file, run_file, *_ = model_files(folder)
    description = read_json(description_file)
    try:
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: has format version {description['format_version']}, and this pktjax "
                f"reads up to {FORMAT_VERSION}. Upgrade pktjax."
            )
        tensors = tensors_file.read_bytes()
        if hashlib.sha256(tensors).hexdigest() != description["tensors_sha256"]:
            raise InputError(f"{tensors_file}: is cut short, changed, or from another model.")
        model = MODELS.get(description["built_in"], model)
        if model is None:
            raise InputError(
                f"{folder}: holds your own model, {description['name']!r}. Name it again with "
                "--model (model= in Python) to let pktjax run its code."
            )
        base = variant_of(model).model
        if not description["built_in"] and name_of(base) != description["class"]:
            raise InputError(f"{folder}: holds {description['name']!r}, not {name_of(base)}.")
        arrays = unflatten_dict(safetensors.numpy.load(tensors), sep="/")
        features = description["features"]
        return FittedModel(
            name=description["name"],
            predictors={
                name: _unpack(base, entry, arrays[str(number)])
                for number, (name, entry) in enumerate(description["assignments"].items())
            },
            pooled=description["pooled"],
            features=FeatureSettings(**features | {"paths": PathSettings(**features["paths"])}),
            knowledge_width=description["knowledge_width"],
            run=read_json(run_file),
        )
    except (OSError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: is not a whole saved model ({error!r}).") from error


def _pack(predictor: Predictor | Direct) -> tuple[dict[str, Any], dict[str, Any]]:
    """What goes into the JSON, and what into safetensors."""
    if isinstance(predictor, Predictor):
        settings, items = settings_of(predictor.model), list(predictor.items)
        arrays = {"params": predictor.params, "fallback": predictor.fallback}
        entry: dict[str, Any] = {"settings": settings, "sizes": predictor.sizes, "items": items}
        return entry, arrays | predictor.vocabulary._asdict()
    if isinstance(predictor, Regression):
        entry = {"problems": list(predictor.problems), "skills": list(predictor.skills)}
        return entry | {
            "skills_of": predictor.skills_of,
            "settings": settings_of(predictor.model),
        }, {"weights": predictor.weights}
    classes = predictor.problem_classes
    entry = {
        "settings": dataclasses.asdict(predictor.model),
        "problem_classes": None if classes is None else classes.to_dict(),
    }
    arrays = {}
    for name in ("skills", "classes"):
        table = getattr(predictor, name)
        arrays[name] = dict(table.select_dtypes(["number", "bool"]).items())
        entry[name] = {x: None if x in arrays[name] else table[x].tolist() for x in table}
    return entry, arrays


def _unpack(base: AnyModel, entry: dict[str, Any], arrays: dict[str, Any]) -> Predictor | Direct:
    if isinstance(base, Baseline):
        problems, skills = pd.Index(entry["problems"]), pd.Index(entry["skills"])
        model = with_settings(base, entry["settings"])
        return Regression(model, problems, skills, entry["skills_of"], arrays["weights"])
    if isinstance(base, BKT):
        skills, classes = (
            pd.DataFrame(entry[name] | arrays.get(name, {})) for name in ("skills", "classes")
        )
        of_problems = entry["problem_classes"]
        of_problems = None if of_problems is None else pd.Series(of_problems)
        return SkillModel(BKT(**entry["settings"]), skills, classes, of_problems)
    return Predictor(
        model=with_settings(base, entry["settings"]),
        params=arrays.get("params", {}),
        sizes=Sizes(*entry["sizes"]),
        items=pd.Index(entry["items"]),
        vocabulary=Vocabulary(*(arrays[name] for name in Vocabulary._fields)),
        fallback=arrays["fallback"],
    )
