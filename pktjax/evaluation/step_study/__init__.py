"""The study of step-level evidence in BKT: do the steps after a failure predict the next answer?"""

from pktjax.evaluation.step_study.study import StepStudy, steps

__all__ = ["StepStudy", "steps"]
