"""`from_pykt`, on pyKT's own models and on stand-ins for the newer ones of its repository."""

import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import pktjax
from pktjax.auditing import from_pykt
from pktjax.probing.attempt_pool import invent
from tests.auditing.zoo import only
from tests.pages import ROOT
from tests.test_cli import run as run

TABLE = invent(rng := np.random.default_rng(0)).table(rng, 24).reset_index(drop=True)


@pytest.fixture
def build(pykt, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    from audit_pykt import build

    return build


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("atkt", "later-answers"),
        ("skvmn", "later-problems"),
        *((name, None) for name in ("atktfix", "dkt", "dkvmn", "sakt", "akt", "saint++")),
    ],
)
def test_the_verdict_with_no_option(build, name, sign):
    result = pktjax.audit(from_pykt(build(name)))
    assert (result.causal, result.is_empty) == (sign is None, False), str(result)
    assert [x.split(":")[0] for x in result.diagnosis()] == [sign] * bool(sign)


@pytest.mark.parametrize(
    "name", ["dkt", "dkt_forget", "sakt", "dkvmn", "saint", "akt", "lpkt", "hawkes", "qdkt", "gkt"]
)
def test_a_model_is_called_alike_with_and_without_pykts_evaluate(build, name, monkeypatch):
    model = build(name)
    through = from_pykt(model, length=30)
    torch.manual_seed(0)  # LPKT draws its first state
    predictions = through(TABLE)
    assert "_through" in repr(through.call._ways)
    monkeypatch.setitem(sys.modules, "pykt.models.evaluate_model", None)
    torch.manual_seed(0)
    np.testing.assert_array_equal(from_pykt(model, length=30)(TABLE), predictions)
    assert len(set(predictions)) > 20


def test_the_auc_equals_pykts_from_its_own_loader(build, pykt, tmp_path, monkeypatch):
    model = build("dkt_forget")
    from pykt.datasets import dkt_forget_dataloader as file

    for kind in ("LongTensor", "FloatTensor"):  # it asks for a GPU's
        monkeypatch.setattr(file, kind, getattr(torch, kind))

    columns = pd.DataFrame(
        {
            "concepts": pd.factorize(TABLE["skill"], sort=True)[0],
            "responses": TABLE["correct"],
            "timestamps": TABLE["time"].dt.as_unit("ms").astype("int64"),
            "selectmasks": 1,
        }
    )
    lists = columns.groupby(TABLE["student"].rename("uid"))
    lists = lists.agg(lambda x: ",".join(map(str, [*x, *[-1] * 30][:30])))
    lists.assign(fold=0).to_csv(tmp_path / "sequences.csv")
    data = file.DktForgetDataset(str(tmp_path / "sequences.csv"), ["concepts"], {0})
    loader = torch.utils.data.DataLoader(data, batch_size=len(lists))
    auc, _ = pykt("evaluate_model").evaluate(model, loader, "dkt_forget")
    scored = TABLE.assign(p=from_pykt(model, length=30)(TABLE))[TABLE.duplicated("student")]
    assert roc_auc_score(scored["correct"], scored["p"]) == pytest.approx(auc, abs=1e-9)


class Newer(torch.nn.Module):
    """Takes the whole batch and only its own length, calls `cuda`, and returns a tuple."""

    model_name, seq_len, num_c = "newer", 40, 3

    def __init__(self, shift):
        super().__init__()
        self.shift, self.position = shift, torch.nn.Parameter(torch.randn(self.seq_len))

    def forward(self, dcur, dgaps):
        answers = torch.cat([dcur["rseqs"][:, :1], dcur["shft_rseqs"]], dim=1).cuda()
        logits = answers.roll(self.shift, 1) + self.position
        logits[:, 1:] += dgaps["shft_sgaps"] / 9 + torch.eye(3)[dcur["shft_cseqs"], 0]
        return logits.sigmoid().cpu(), "attention"


def evaluate(model, test_loader, model_name, rel=None):
    assert rel is not None
    for batch, gaps in test_loader:
        with torch.no_grad():
            torch.masked_select(model(batch, gaps)[:, 1:], batch["smasks"])


@pytest.mark.parametrize("has_evaluate", [False, True])
@pytest.mark.parametrize("shift", [0, 1])
def test_a_newer_model(shift, has_evaluate, monkeypatch):
    if has_evaluate:
        monkeypatch.setitem(sys.modules, "fork.evaluate_model", file := ModuleType("file"))
        monkeypatch.setattr(Newer, "__module__", "fork.newer")
        file.evaluate = evaluate
    result = pktjax.audit(model := from_pykt(Newer(shift)), **only("own-answer", "later-times"))
    assert list(result.checks.values()).count("passed") == 1 + shift
    assert result.causal == bool(shift)
    assert ("_through" in repr(model.call._ways)) == has_evaluate


def test_what_is_not_pykts_is_refused():
    with pytest.raises(pktjax.InputError, match="use from_padded"):
        from_pykt(torch.nn.Linear(1, 1))


def test_from_the_command_line(run, tmp_path):
    (tmp_path / "theirs.py").write_text(f"import sys\nmodel = sys.modules[{__name__!r}].Newer(0)")
    status, shown, _ = run("audit --model theirs:model --train-mode")
    assert (status, "off by one" in " ".join(shown.split())) == (1, True)
