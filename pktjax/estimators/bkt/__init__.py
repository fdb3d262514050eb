"""BKT for every skill of a table of attempts: skills, folds and starts fitted as one batch."""

from pktjax.estimators.bkt.skill_model import SkillModel, fit_folds
from pktjax.estimators.bkt.tracing import predict_skills, trace

__all__ = ["SkillModel", "fit_folds", "predict_skills", "trace"]
