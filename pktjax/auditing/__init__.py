"""Finds leaks by running a model or a pipeline. JAX is imported only for pktjax's own."""

from pktjax.auditing.auditor import assert_causal, assert_ignores, audit
from pktjax.auditing.dependence import dependence_matrix, draw_dependence, gradient_matrix
from pktjax.auditing.loading import as_function
from pktjax.auditing.padded import Padded, from_padded
from pktjax.auditing.pipeline import PIPELINE_CHECKS, PipelineAudit, audit_pipeline
from pktjax.auditing.pykt import from_pykt
from pktjax.probing.checks import CHECKS
from pktjax.probing.verdict import Audit, Leak

__all__ = [
    "CHECKS",
    "PIPELINE_CHECKS",
    "Audit",
    "Leak",
    "Padded",
    "PipelineAudit",
    "as_function",
    "assert_causal",
    "assert_ignores",
    "audit",
    "audit_pipeline",
    "dependence_matrix",
    "draw_dependence",
    "from_padded",
    "from_pykt",
    "gradient_matrix",
]
