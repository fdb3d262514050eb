"""Bayesian knowledge tracing as pure functions, and `BKT`, the settings of a fit to a log."""

from pktjax.bkt.inference import (
    BKTParams,
    Forward,
    chance_correct,
    forward,
    initial_log_odds,
    sample,
    smooth,
    update,
)
from pktjax.bkt.one_skill import Fit, em_step, fit_em
from pktjax.bkt.settings import BKT
from pktjax.bkt.steps import CONDITIONS, predict_after_steps, step_evidence

__all__ = [
    "BKT",
    "CONDITIONS",
    "BKTParams",
    "Fit",
    "Forward",
    "chance_correct",
    "em_step",
    "fit_em",
    "forward",
    "initial_log_odds",
    "predict_after_steps",
    "sample",
    "smooth",
    "step_evidence",
    "update",
]
