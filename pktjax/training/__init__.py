"""One training, as a pure function."""

from pktjax.training.loop import Member, Setup, Stopping, Training, train
from pktjax.training.optimizer import Optimizer
from pktjax.training.passes import predict_logits

__all__ = ["Member", "Optimizer", "Setup", "Stopping", "Training", "predict_logits", "train"]
