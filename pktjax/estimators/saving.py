"""A fitted model as a folder: arrays in safetensors, all else in JSON, and nothing that runs."""

import dataclasses
import hashlib
import json
from itertools import starmap
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from pktjax.errors import InputError, refusing
from pktjax.estimators.fitted import check_sizes
from pktjax.estimators.fitting import FittedModel
from pktjax.estimators.interface import Estimator, restored, state_of
from pktjax.estimators.registry import MODELS, AnyModel, built_in_name, variant_of
from pktjax.estimators.training_log import Digests
from pktjax.features.building import FeatureSettings
from pktjax.writing.files import Where, model_files, read_json, write_files

FORMAT_VERSION = 2
_DIGESTS = "training histories"  # beside each fit's own arrays
_BFLOAT16 = " (bfloat16)"


def check_savable(estimator: Estimator) -> None:
    if reason := estimator.why_not_saved():
        raise InputError(f"{estimator.name} cannot be saved: {reason}. `compare` can still run it.")


def save_model(fitted: FittedModel, folder: Where, *, overwrite: bool = False) -> None:
    """Writes the arrays as safetensors and the rest as JSON, with BKT's parameters as CSV too."""
    check_savable(fitted.estimator)
    advice = "cannot be saved. A fit's `state` gives what JSON can hold, and dictionaries of arrays"
    with refusing(fitted.name, advice, TypeError, ValueError):
        entries, arrays = {}, {}
        for number, (name, predictor) in enumerate(fitted.predictors.items()):
            entries[name], own = state_of(predictor)
            digests = {_DIGESTS: fitted.digests[name]._asdict()} if name in fitted.digests else {}
            arrays[str(number)] = own | digests
        _digest(entries)
        tensors = safetensors.numpy.save(
            dict(starmap(_stored, flatten_dict(arrays, sep="/").items()))
        )
    description = {
        "format_version": FORMAT_VERSION,
        "name": fitted.name,
        "built_in": built_in_name(fitted.estimator),
        "class": fitted.estimator.name,
        "pooled": fitted.pooled,
        "reading": fitted.reading,
        "features": dataclasses.asdict(fitted.features),
        "knowledge_width": fitted.knowledge_width,
        "assignments": entries,
        "problems": fitted.problems,
        "skills_of": fitted.skills_of,
        "tensors_sha256": hashlib.sha256(tensors).hexdigest(),
    }
    description["sha256"] = _digest(description)
    # BKT's tables are for people; `load_model` does not read them.
    tables = (x if len(x) else None for x in (fitted.parameters, fitted.class_parameters))
    contents = tensors, description, fitted.run, *tables
    write_files(dict(zip(model_files(folder), contents, strict=True)), overwrite, fitted.run)


def load_model(folder: Where, model: AnyModel | None = None) -> FittedModel:
    """Opens a saved model.

    Args:
        model: Your own model, if the folder holds one. A file never causes an import by itself.
    """
    tensors_file, description_file, run_file, *_ = model_files(folder)
    description = read_json(description_file)
    try:
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{folder}: has format version {version}, and this pktjax reads up to "
                f"{FORMAT_VERSION}. Upgrade pktjax."
            )
        if version == 1 and "sha256" not in description:
            description = _from_format_1(description)
        elif description.pop("sha256") != _digest(description):
            raise InputError(f"{description_file}: was changed after it was saved. Fit it again.")
        tensors = tensors_file.read_bytes()
        if hashlib.sha256(tensors).hexdigest() != description["tensors_sha256"]:
            raise InputError(f"{tensors_file}: is cut short, changed, or from another model.")
        base, entries = _estimator(folder, description, model), description["assignments"]
        flat = dict(starmap(_unstored, safetensors.numpy.load(tensors).items()))
        arrays = unflatten_dict(flat, sep="/")
        check_sizes(assignments=(len(entries), len(arrays)))
        arrays = {name: arrays[str(number)] for number, name in enumerate(entries)}
        digests = {k: Digests(**x.pop(_DIGESTS)) for k, x in arrays.items() if _DIGESTS in x}
        return FittedModel(
            name=description["name"],
            estimator=base.replace(**next(iter(entries.values())).get("settings", {})),
            predictors={name: restored(base, x, arrays[name]) for name, x in entries.items()},
            pooled=description["pooled"],
            features=FeatureSettings().over(description["features"]),
            knowledge_width=description["knowledge_width"],
            reading=description["reading"],
            problems=description["problems"],
            skills_of=description["skills_of"],
            digests=digests,
            run=read_json(run_file),
        )
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder}: is not a whole saved model ({error!r}).") from error


def _stored(name: str, value: Any) -> tuple[str, np.ndarray]:
    array = np.asarray(value, order="C")  # safetensors would save a transposed one wrongly
    if array.dtype == jnp.bfloat16:  # which it can write, but not read
        return name + _BFLOAT16, array.view(np.uint16)
    if isinstance(value, tuple | list) or array.dtype.kind not in "biuf":
        raise TypeError(f"{name.partition('/')[2]} is no array of numbers")
    return name, array


def _unstored(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    own = name.removesuffix(_BFLOAT16)
    return own, array if own == name else array.view(jnp.bfloat16)


def _estimator(folder: Where, description: dict[str, Any], model: AnyModel | None) -> Estimator:
    if description["built_in"]:
        return MODELS[description["built_in"]]
    if model is None:
        raise InputError(
            f"{folder}: holds your own model, {description['name']!r}. Name it again with "
            "--model (model= in Python) to let pktjax run its code."
        )
    if (estimator := variant_of(model).estimator).name != description["class"]:
        raise InputError(f"{folder}: holds {description['name']!r}, not {estimator.name}.")
    return estimator


def _from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """It has no reading options, reads the first paths, and has skills only for a regression."""
    skills_of = {
        problem: skill
        for entry in description["assignments"].values()
        for problem, skill in zip(
            entry.get("problems", ()), entry.get("skills_of", ()), strict=True
        )
    }
    description["features"]["paths"]["keep"] = "first"
    return description | {"reading": {}, "problems": {}, "skills_of": skills_of}


def _digest(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, default=np.generic.item).encode()).hexdigest()
