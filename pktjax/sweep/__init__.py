"""Many trainings as batched computations."""

from pktjax.sweep.trials import Outcome, Trial, sweep
from pktjax.sweep.workers import Workers

__all__ = ["Outcome", "Trial", "Workers", "sweep"]
