import dataclasses
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import pktjax
from experiments.reevaluating import course, eckt, heat_maps, order_figure, paper, study
from experiments.reevaluating.command import main
from experiments.reevaluating.design import Design
from experiments.reevaluating.parts import PARTS
from experiments.reevaluating.plan import Plan
from pktjax.estimators.grid import GRIDS
from pktjax.features.knowledge import code_sha256, to_arrays
from pktjax.flaws import AS_PUBLISHED
from pktjax.writing.files import write_files
from tests.experiments.stand_in import Compare, auc_of, invented, like_codeworkout

SCRIPTS = Path(study.__file__).parents[1]
STRICT, PUBLISHED = Design(), Design(as_published=True)


def arrays(kind, code="int x;"):
    encoder = {"model": "an-encoder", "pooling": "first"}
    generator = {"model": "a-generator"} if kind == "text" else None
    record = kind and {"kind": kind, "generator": generator, "encoder": encoder}
    return to_arrays(np.ones((1, 4)), [code_sha256(code)], record)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the study into `tmp_path` with no training, and draws no pixels."""
    monkeypatch.setattr(heat_maps, "draw", lambda plan, table: b"a heat map")
    monkeypatch.setattr(order_figure, "draw", lambda plan, shown: b"figure 1")

    def run(data, part=None, design=STRICT, kind="text", compare=None, **options):
        compare = compare or Compare()
        if kind != "no file":
            np.savez(options.setdefault("vectors", tmp_path / "vectors.npz"), **arrays(kind))
        log = data if isinstance(data, pktjax.Log) else pktjax.read_log(data, keep_ties=True)
        study.run(log, study.Request(tmp_path, part, design, **options), compare)
        return compare

    return run


@pytest.fixture(scope="module")
def codeworkout():
    return like_codeworkout()


def read(folder, name):
    """A table's CSV form, and its Markdown without the escapes."""
    table = pd.read_csv(folder / f"{name}.csv", dtype={"assignment": str})
    return table, (folder / f"{name}.md").read_text(encoding="utf-8").replace("\\", "")


def plan_of(table, **reading):
    log = pktjax.read_log(table, **reading)
    return Plan(log, course.measure(log, None), STRICT, ["dkt"], eckt.left_out("no"))


def texts(figure):
    return "\n".join(x.get_text() for x in figure.findobj(Text))


def test_each_row_has_the_papers_name_and_its_own_training_run_once(run, tmp_path):
    compare = run(invented())
    by_time, w0 = "code-dkt+axis=time", "code-dkt+w0"
    rectified = [
        ("*CodeDKT", "CRect", "code-dkt"),
        ("*CodeDKT", "CRect+", w0),
        ("*ECKT", "CRect", "eckt"),
        ("*ECKT", "CRect+", "eckt+w0"),
    ]
    dkt, code_dkt = ("*DKT", "TAlign", "dkt"), ("CodeDKT", "TAlign", by_time)
    unaligned = [("DKT", "none", "dkt"), ("CodeDKT", "none", by_time)]
    for name, rows, tuned, length in [
        ("table2", [*unaligned, dkt, code_dkt, rectified[0]], False, 50),
        ("table3", [dkt, code_dkt, *rectified], True, 50),
        ("table5", [dkt, *rectified], True, 100),
    ]:
        table, markdown = read(tmp_path, name)
        assert [*zip(table["model"], table["setting"], strict=True)] == [x[:2] for x in rows]
        aucs = [auc_of("a", model, tuned, setting == "none", length) for _, setting, model in rows]
        assert table["auc"].tolist() == pytest.approx(aucs)
        assert table["causally_valid"].equals(table["model"].str.startswith("*"))
        assert all(
            f"| {x[0]} | {x[1]} | {auc:.4f} ± 0.0100 |" in markdown
            for x, auc in zip(rows, aucs, strict=True)
        )
        assert not any(word in markdown for word in ("†", "ublished", "simulated", "cannot show"))
    assert table["delta"][0] == pytest.approx(auc_of("a", "dkt", length=100) - auc_of("a", "dkt"))
    assert len(compare.cells) == len(set(compare.cells)) == 5 + 6 + 5

    assert [x["grid"] for x in compare.calls] == [GRIDS["fixed"]] * 2 + [GRIDS["paper"]] * 2
    assert compare.calls[-1]["features"] == pktjax.FeatureSettings(
        pktjax.PathSettings(keep="first"), context=100
    )
    grids = pd.read_csv(tmp_path / "heat_maps.csv").groupby(["model", "setting"], sort=False)
    assert grids.size().tolist() == [3, 75, 75, 75, 75, 75]
    written = {x.name for x in tmp_path.iterdir()} - {"vectors.npz", "finished"}
    assert written == {"run.json", *(name for part in PARTS.values() for name in part.files)}


def test_as_published_has_each_tables_flaws_and_owns_up_to_them(run, tmp_path):
    compare = run(invented(), design=PUBLISHED)
    assert [x["window"] for x in compare.calls] == [50, 50, 50, 100]
    as_parsed = pktjax.FeatureSettings(pktjax.PathSettings(unparsable="no-paths", keep="first"))
    assert all(x["features"] == as_parsed for x in compare.calls)
    fixed, tuned = (read(tmp_path, x)[0]["flaws"].str.split(";") for x in ("table2", "table3"))
    assert {*fixed[1]} == {*AS_PUBLISHED["table-2"], "file-order", "time-softmax"}
    assert {*fixed[4]} == {*AS_PUBLISHED["table-2"]}
    assert {*tuned[5]} == {*AS_PUBLISHED["tables-3-5"]}
    for name in ("table2", "table3", "table4", "table5"):
        table, markdown = read(tmp_path, name)
        assert not table["causally_valid"].any()
        assert all(x in markdown for x in ("| *DKT† |", "[as published]", "left-padding"))
        assert r"{*}DKT\dag{}" in (tmp_path / f"{name}.tex").read_text()
    assert "last-epoch" in json.loads((tmp_path / "run.json").read_text())["flaws"]


def test_a_flaw_in_reading_takes_the_star_away_or_is_refused(run, tmp_path):
    with pytest.raises(pktjax.InputError, match="undo TAlign"):
        run(pktjax.read_log(invented(), order="file"))
    run(pktjax.read_log(invented(), trust_ties=True), "table4")
    assert "| *DKT† |" in read(tmp_path, "table4")[1]


@pytest.mark.parametrize(
    ("part", "shape", "design", "trained", "says"),
    [
        ("table2", {"in_order": True}, STRICT, 3, "are the same trainings"),
        ("table2", {"in_order": True, "tied": True}, STRICT, 5, "tied attempts see each other"),
        ("table2", {"in_order": True, "tied": True}, PUBLISHED, 3, "are the same trainings"),
        ("table5", {"length": 50}, STRICT, 5, "are the same trainings"),
        ("table5", {"length": 50}, PUBLISHED, 10, "from the longer padding"),
        ("table5", {"length": 52}, STRICT, 10, "Histories are short"),
    ],
)
def test_what_the_data_cannot_show_is_said(run, tmp_path, part, shape, design, trained, says):
    assert len(run(invented(**shape), part, design).cells) == trained
    table, markdown = read(tmp_path, part)
    assert all(says in text and "cannot show" in text for text in (markdown, *table["note"]))


def test_the_published_figures_agree_with_the_changes_that_the_paper_prints():
    changes = [
        [-333, 122, -28, -437, 118],
        [188, -170, -110, 6, -164],
        [-217, -279, -103, -105, -164],
        [-25, -1, -69, -138, -294],
        [-48, 121, -109, -427, -495],
    ]
    found = [np.subtract(x, paper.TABLE_3[row]) * 1e4 for row, x in paper.TABLE_5.items()]
    np.testing.assert_allclose(found, changes, atol=1e-6)


def test_only_the_papers_term_is_taken_for_codeworkout(codeworkout):
    renamed = codeworkout.attempts.assign(assignment=codeworkout.attempts["assignment"] + "x")
    assert paper.is_codeworkout(codeworkout)
    for change in {"simulated": True}, {"attempts": renamed}:
        assert not paper.is_codeworkout(dataclasses.replace(codeworkout, **change))
    assert not paper.is_codeworkout(like_codeworkout(submissions=60_000))
    assert not paper.is_codeworkout(like_codeworkout(students=490))


@pytest.mark.parametrize("design", [PUBLISHED, STRICT, Design(as_published=True, quick=True)])
def test_published_figures_stand_beside_codeworkouts(run, tmp_path, codeworkout, design):
    run(codeworkout, design=design, kind="code", assignments=["502", "487"])
    assert read(tmp_path, "table1")[0]["published_length_p95"].tolist() == [109, 81]
    assert read(tmp_path, "table2")[0]["published_auc"][:2].tolist() == [0.7359, 0.7469]
    assert read(tmp_path, "table4")[0]["difference"].tolist() == pytest.approx([-18.4, 4])
    assert "|  | published Δ | +0.0122 | +0.0118 |" in read(tmp_path, "table5")[1]
    table, markdown = read(tmp_path, "table3")
    assert table["difference"][1] == pytest.approx(auc_of("502", "dkt") - 0.7490)
    assert "|  | published | 0.7518 | 0.7490 |" in markdown
    assert table["published_auc"].isna().equals(table["model"] == "*ECKT-code")
    for name in ("table2", "table3", "table4", "table5"):
        table, markdown = read(tmp_path, name)
        assert ("NOT a reproduction" in markdown) == (design != PUBLISHED)
        assert (table["papers_protocol"] == (design == PUBLISHED)).all()
        assert ("Trimmed" in markdown) == design.quick


@pytest.mark.parametrize(
    ("kind", "installed", "trained", "says"),
    [
        ("text", False, "eckt", "model-labelled descriptions by a-generator"),
        ("code", False, "eckt-code", "ECKT-code stands in"),
        (None, False, "eckt", "does not say how they were made"),
        ("no file", True, "eckt-code", "ECKT-code stands in"),
        ("no file", False, "code-dkt", "ECKT's rows are left out"),
    ],
)
def test_the_table_says_which_eckt(run, tmp_path, monkeypatch, kind, installed, trained, says):
    def embed(log, *, code_only, encoder, **_):
        assert (code_only, encoder) == (True, "mine")
        return pktjax.knowledge.KnowledgeVectors(arrays("code"), None, None)

    monkeypatch.setattr(pktjax.knowledge, "is_installed", lambda: installed)
    monkeypatch.setattr(pktjax.knowledge, "knowledge_vectors", embed)
    compare = run(invented(), "table3", kind=kind, encoder="mine" if installed else None)
    assert compare.cells[-1][1] == f"{trained}+w0"
    assert (compare.calls[0]["vectors"] is None) == (trained == "code-dkt")
    table, markdown = read(tmp_path, "table3")
    assert says in markdown
    assert says in table["eckt"][0]
    assert table["model"].iloc[-1].lower().replace("-", "") == f"*{trained}".replace("-", "")


def test_small_assignments_and_those_without_code(run, tmp_path):
    parts = invented(["a"]), invented(["bare"]).assign(code=""), invented(["few"], students=6)
    run(pd.concat(parts), "table3")
    table, markdown = read(tmp_path, "table3")
    assert table.groupby("assignment").size().to_dict() == {"a": 6, "bare": 1}
    assert "too few students: few." in markdown
    assert "no code: bare." in markdown


def test_names_from_the_log_stay_text(run, tmp_path):
    names = ["=1+1|_%", "Assignment", "Model"]
    for part in ("table1", "table2"):
        run(invented(names, length=3), part, models=["dkt"])
        assert "'=1+1|_%," in (tmp_path / f"{part}.csv").read_text()
        assert r"| =1+1\|\_% | Assignment | Model |" in (tmp_path / f"{part}.md").read_text("utf-8")
        assert r"& =1+1\textbar{}\_\% & Assignment &" in (tmp_path / f"{part}.tex").read_text()


def test_an_interrupted_run_keeps_what_is_finished_and_can_go_on(run, tmp_path):
    data = invented(["a", "b"])
    with pytest.raises(InterruptedError):
        run(data, compare=Compare(fails_in_call=6))  # Table 3's second assignment
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["parts"]["finished"] == ["table1", "figure1", "table2"]
    before = (tmp_path / "table2.csv").read_bytes()
    with pytest.raises(pktjax.InputError, match="already exists"):
        run(data, compare=Compare(fails_in_call=1))
    assert len(run(data, resume=True).cells) == 6 + 2 * 5
    assert (tmp_path / "table2.csv").read_bytes() == before
    assert read(tmp_path, "table3")[0]["auc"][0] == pytest.approx(auc_of("a", "dkt"))

    with pytest.raises(InterruptedError):
        run(data, overwrite=True, compare=Compare(fails_in_call=1))
    assert not (tmp_path / "table5.csv").exists()


def test_kept_trainings_serve_only_the_same_data_settings_and_vectors(run, tmp_path):
    data = invented()
    assert len(run(data, "table3").cells) == 6
    assert len(run(data, "table4").cells) == 0
    assert len(run(data, "table3", kind=None, resume=True).cells) == 2
    assert len(run(data, "table4", Design(quick=True), resume=True).cells) == 1
    assert len(run(data.assign(correct=1 - data["correct"]), "table4", resume=True).cells) == 1
    assert "Nothing in" in (tmp_path / "table4.run.json").read_text()
    assert len(run(data, "table4", resume=True).cells) == 0
    assert "Nothing in" not in (tmp_path / "table4.run.json").read_text()
    assert len(run(data, "table4", overwrite=True).cells) == 1


def test_overwrite_leaves_a_table_that_the_user_edited(run, tmp_path):
    run(invented(), "table1")
    (tmp_path / "table1.csv").write_text("mine")
    with pytest.raises(pktjax.InputError, match="does not replace"):
        run(invented(), "table1", overwrite=True)
    assert (tmp_path / "table1.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"student": "nobody"}, "no student 'nobody'"),
        ({"assignments": ["b"]}, "no assignment 'b'"),
        ({"models": ["bkt"]}, "--models takes"),
        ({"models": ["eckt"]}, "Table 2 would be empty"),
        ({"encoder": "mine"}, "cannot go with --vectors"),
        ({"resume": True}, "not both"),
        ({"code": "int y;"}, "have no vector"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_replaced(run, tmp_path, options, cause):
    write_files(
        {tmp_path / "table1.csv": b"earlier", tmp_path / "run.json": {}}, False, {"inputs": []}
    )
    options = {**options, "overwrite": True, "compare": Compare(fails_in_call=1)}
    data = invented().assign(code=options.pop("code", "int x;"))
    with pytest.raises(pktjax.InputError, match=cause):
        run(data, **options)
    assert (tmp_path / "table1.csv").read_text() == "earlier"


def test_figure_1_finds_the_success_that_is_listed_too_early(tmp_path):
    name = r"$\bad{$"
    table = invented([name], in_order=True, length=30).assign(problem=name)
    own = table.index[table["student"] == "pupil5"][[20, 21]]
    table.loc[own, "time"] = table.loc[own[::-1], "time"].to_numpy()
    table.loc[own, "correct"] = [1, 0]
    table.loc[[3, 4], "time"] = table.loc[[4, 3], "time"].to_numpy()  # a swap that tells less
    table.loc[[3, 4], "correct"] = 0
    plan = plan_of(table)
    shown = order_figure.excerpt(plan, None)
    assert {*shown["student"]} == {"pupil5"}
    assert shown["listed"].tolist() == [*range(16, 21), 22, 21, *range(23, 28)]

    figure = order_figure.draw(plan, shown)
    crossing = [x.get_xdata().tolist() for x in figure.axes[0].lines if len({*x.get_xdata()}) > 1]
    assert sorted(crossing) == [[5, 6], [6, 5]]
    figure.savefig(tmp_path / "figure.png", dpi=30)  # would fail on a name read as mathematics
    assert "Of all 240 attempts, 2 are" in texts(figure)
    assert not any(x in texts(figure) for x in ("pupil", "2024"))
    other = order_figure.excerpt(plan, "pupil2")
    assert "None of them is this student's" in texts(order_figure.draw(plan, other))


@pytest.mark.parametrize(
    ("clock", "says"),
    [("time", "no misordering"), ("order", "has no times"), ("other", "no time or order column")],
)
def test_figure_1_says_what_the_log_lacks(clock, says):
    table = invented(in_order=True, length=3).drop(columns="time")
    plan = plan_of(table.assign(**{clock: table.index + 1_700_000_000 * (clock != "other")}))
    assert says in texts(order_figure.draw(plan, order_figure.excerpt(plan, None)))


def test_a_heat_map_puts_each_auc_at_its_settings(run, tmp_path, monkeypatch):
    run(invented(), "heat_maps", Design(quick=True))
    monkeypatch.undo()
    table = pd.read_csv(tmp_path / "heat_maps.csv", keep_default_na=False)
    table = table.query("model == '*ECKT' and setting == 'CRect'").assign(embedding=16)
    table = table.assign(validation_auc=[0.6, 0.7, np.nan, 0.5], chosen=[0, 1, 0, 0])
    axes = heat_maps.draw(plan_of(invented()), table).axes[0]
    rates, dropouts = ([x.get_text() for x in y.get_ticklabels()] for y in (axes.yaxis, axes.xaxis))
    cells = {(rates[x.get_position()[1]], dropouts[x.get_position()[0]]): x for x in axes.texts}
    assert {place: x.get_text() for place, x in cells.items()} == {
        ("0.002", "0.1"): "0.600",
        ("0.002", "0.4"): "0.700",
        ("0.008", "0.1"): "none",
        ("0.008", "0.4"): "0.500",
    }
    assert [x.get_center().tolist() for x in axes.patches] == [[1, 0]]


@pytest.mark.parametrize("part", [*PARTS, None])
def test_each_script_asks_for_its_own_part(monkeypatch, part):
    asked = []
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr("reevaluating.command.main", lambda _, part=None: asked.append(part))
    runpy.run_path(SCRIPTS / f"{part or 'reevaluation'}.py", run_name="__main__")
    assert asked == [part]


def test_from_another_folder_with_real_trainings(tmp_path):
    table = invented(students=10, length=8, in_order=True).rename(columns={"student": "who"})
    table.to_csv(tmp_path / "log.csv", index=False)
    options = "log.csv --column student=who --out out --quick --models dkt"
    command = [sys.executable, SCRIPTS / "reevaluation.py", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("dkt, fold") == 2 + 6  # two fixed runs; a grid of 2, and 4 more folds
    out = tmp_path / "out"
    aucs = [read(out, name)[0]["auc"] for name in ("table2", "table3", "table5")]
    assert pd.concat(aucs).between(0, 1).tolist() == [True] * 4
    assert (out / "heat_map_dkt_talign.png").read_bytes().startswith(b"\x89PNG")
    record = json.loads((out / "run.json").read_text())
    assert [x["seeds"]["weights"] for x in record["comparisons"]] == [0, 128]
    assert not any(b"pupil" in x.read_bytes() for x in out.rglob("*.*"))


def test_results_are_refused_before_the_log_is_read(tmp_path, monkeypatch, capsys):
    (tmp_path / "table5.tex").write_text("earlier")
    monkeypatch.setattr(sys, "argv", ["script", "no-such-log.csv", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="2"):
        main("A summary.")
    (message,) = capsys.readouterr().err.splitlines()
    assert "table5.tex: already exists" in message


def test_every_output_of_simulated_data_says_so(run, tmp_path, monkeypatch):
    log = dataclasses.replace(pktjax.read_log(invented()), simulated=True)
    monkeypatch.undo()
    monkeypatch.setattr(Figure, "savefig", lambda self, path, **_: path.write_text(texts(self)))
    run(log, models=["dkt"], kind="no file")
    outputs = [x for x in tmp_path.glob("*.*") if x.name != "run.json"]
    assert len(outputs) == 5 * 3 + 3
    for text in (x.read_text() for x in outputs):
        assert "simulated" in text
        assert "strict" in text
    assert json.loads((tmp_path / "run.json").read_text())["simulated"]
