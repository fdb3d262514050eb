"""One training, as a pure function."""

from pktjax.training.loop import Member, Setup, Stopping, Training, predict_logits, train

__all__ = ["Member", "Setup", "Stopping", "Training", "predict_logits", "train"]
