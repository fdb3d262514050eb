"""The files of each command's results."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pktjax.errors import InputError
from pktjax.writing.files import Where, files_in, write_files

if TYPE_CHECKING:
    from pktjax.estimators.mastery import Mastery
    from pktjax.estimators.predicting import Predictions
    from pktjax.evaluation.comparing import Comparison
    from pktjax.evaluation.evaluating import Evaluation
    from pktjax.evaluation.step_study import StepStudy

_TABLES = ("metrics", "predictions", "splits", "trainings", "curves", "parameters")
_STUDY_TABLES = (
    *("cohort", "metrics", "comparisons", "folds", "leave_one_fold_out", "sensitivity"),
    *("boundaries", "calibration", "convergence", "parameters", "predictions"),
)
_STUDY_FIGURES = ("roc", "calibration", "sensitivity", "parameters", "convergence")
_STATISTICS = ("scores.csv", "differences.csv", "problems.csv", "calibration.csv", "cold_start.csv")
_REPORT = ("report.html", "metrics.tex", "differences.tex", "run.json")
_NOT_CSV = (".parquet", ".xlsx", ".xls", ".tsv", ".json", ".zst", ".zip", ".xz", ".tar")


def comparison_files(folder: Where) -> list[Path]:
    return files_in(folder, *(f"{x}.csv" for x in _TABLES), "settings.json", *_STATISTICS, *_REPORT)


def evaluation_files(folder: Where) -> list[Path]:
    return files_in(folder, "metrics.csv", "sources.csv", *_STATISTICS, *_REPORT)


def study_files(folder: Where) -> list[Path]:
    figures = (f"{x}.png" for x in _STUDY_FIGURES)
    return files_in(folder, *(f"{x}.csv" for x in _STUDY_TABLES), *figures, *_REPORT)


def prediction_files(file: Where) -> list[Path]:
    path = Path(file).expanduser()
    if path.suffix.lower() in _NOT_CSV:
        raise InputError(
            f"{path}: predictions are written as CSV. End the name in .csv or .csv.gz."
        )
    return [path, path.parent / f"{path.name.partition('.csv')[0]}.run.json"]


def mastery_files(file: Where) -> list[Path]:
    table, record = prediction_files(file)
    stem, others = (
        record.name.removesuffix("run.json"),
        ("html", "skills.csv", "class_parameters.csv"),
    )
    if table.suffix.lower() in (".html", ".htm"):
        raise InputError(f"{table}: --out names the table, FILE.csv. The page is put beside it.")
    return [table, *(record.with_name(stem + x) for x in others), record]


def save_comparison(comparison: "Comparison", folder: Where, *, overwrite: bool = False) -> None:
    """Writes each table as NAME.csv, with the report, `settings.json` and `run.json`."""
    from pktjax.report.comparison_page import documents_of

    made: dict[str, Any] = documents_of(comparison, comparison.trainings, comparison.curves)
    if comparison.parameters.empty:
        made["parameters.csv"] = None
    _save(comparison, made, comparison_files(folder), overwrite)


def save_evaluation(evaluation: "Evaluation", folder: Where, *, overwrite: bool = False) -> None:
    """Writes each table but the predictions as NAME.csv, with the report and `run.json`."""
    from pktjax.report.comparison_page import documents_of

    made: dict[str, Any] = documents_of(evaluation)
    for column, name in (("problem", "problems.csv"), ("seen", "cold_start.csv")):
        if column not in evaluation.predictions:
            made[name] = None
    _save(evaluation, made, evaluation_files(folder), overwrite)


def save_study(study: "StepStudy", folder: Where, *, overwrite: bool = False) -> None:
    """Writes each table as NAME.csv and each figure as NAME.png, with the report and `run.json`."""
    from pktjax.report.study_page import documents_of

    _save(study, documents_of(study), study_files(folder), overwrite)


def _save(result: Any, made: Mapping[str, Any], paths: Collection[Path], overwrite: bool) -> None:
    """A file that is not among those `made` holds the result's, or its statistics', like name."""

    def content(path: Path) -> Any:
        if path.name in made:
            return made[path.name]
        return getattr(result if hasattr(result, path.stem) else result.statistics, path.stem)

    write_files({path: content(path) for path in paths}, overwrite, result.run)


def save_mastery(mastery: "Mastery", file: Where, *, overwrite: bool = False) -> None:
    """Writes FILE.csv and the page FILE.html, which both name students, with the other tables."""
    from pktjax.report.mastery_page import page_of

    table, skills, classes, run = mastery
    contents = table, page_of(mastery), skills, classes if len(classes) else None, run
    write_files(dict(zip(mastery_files(file), contents, strict=True)), overwrite, run)


def save_predictions(predictions: "Predictions", file: Where, *, overwrite: bool = False) -> None:
    """Writes FILE.csv, with its record beside it as FILE.run.json."""
    contents = dict(zip(prediction_files(file), predictions, strict=True))
    write_files(contents, overwrite, predictions.run)
