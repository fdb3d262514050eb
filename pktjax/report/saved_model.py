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
from pktjax.code import PathSettings
from pktjax.errors import InputError
from pktjax.evaluation.fitting import FittedModel
from pktjax.evaluation.predictor import Predictor
from pktjax.models.contract import Model
from pktjax.models.registry import MODELS, built_in_name, settings_of, variant_of, with_settings
from pktjax.report.files import Where, model_files, read_json, write_files

FORMAT_VERSION = 1


def save_model(fitted: FittedModel, folder: Where, *, overwrite: bool = False) -> None:
    arrays = {
        str(number): {"params": x.params, "fallback": x.fallback, **x.vocabulary._asdict()}
        for number, x in enumerate(fitted.predictors.values())
    }
    # safetensors would save a transposed array with wrong values.
    flat = {name: np.asarray(x, order="C") for name, x in flatten_dict(arrays, sep="/").items()}
    tensors = safetensors.numpy.save(flat)
    model = next(iter(fitted.predictors.values())).model
    description = {
        "format_version": FORMAT_VERSION,
        "name": fitted.name,
        "built_in": built_in_name(model),
        "class": type(model).__name__,
        "pooled": fitted.pooled,
        "features": dataclasses.asdict(fitted.features),
        "knowledge_width": fitted.knowledge_width,
        "assignments": {
            name: {"settings": settings_of(x.model), "sizes": x.sizes, "items": list(x.items)}
            for name, x in fitted.predictors.items()
        },
        "tensors_sha256": hashlib.sha256(tensors).hexdigest(),
    }
    contents = tensors, description, fitted.run
    write_files(dict(zip(model_files(folder), contents, strict=True)), overwrite, fitted.run)


def load_model(folder: Where, model: str | Model | None = None) -> FittedModel:
    """Opens a saved model.

    Args:
        model: Your own model, if the folder holds one. A file never causes an import by itself.
    """
    tensors_file, description_file, run_file = model_files(folder)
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
        if not description["built_in"] and type(base).__name__ != description["class"]:
            raise InputError(f"{folder}: holds {description['name']!r}, not {type(base).__name__}.")
        arrays = unflatten_dict(safetensors.numpy.load(tensors), sep="/")
        features = description["features"]
        return FittedModel(
            name=description["name"],
            predictors={
                name: _predictor(base, entry, arrays[str(number)])
                for number, (name, entry) in enumerate(description["assignments"].items())
            },
            pooled=description["pooled"],
            features=FeatureSettings(**features | {"paths": PathSettings(**features["paths"])}),
            knowledge_width=description["knowledge_width"],
            run=read_json(run_file),
        )
    except (OSError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: is not a whole saved model ({error!r}).") from error


def _predictor(base: Model, entry: dict[str, Any], arrays: dict[str, Any]) -> Predictor:
    return Predictor(
        model=with_settings(base, entry["settings"]),
        params=arrays.get("params", {}),
        sizes=Sizes(*entry["sizes"]),
        items=pd.Index(entry["items"]),
        vocabulary=Vocabulary(*(arrays[name] for name in Vocabulary._fields)),
        fallback=arrays["fallback"],
    )
