"""A context manager for LLM agents: any request in, a valid one that fits out."""

from ctxfold.errors import ContextError, ContextOverflow, InvalidRequest
from ctxfold.folding.alone import importance_filter, prune, rolling_window
from ctxfold.folding.checkpoint.session import SessionSummary
from ctxfold.integrations.wrap import wrap
from ctxfold.manager import ContextManager, Fitted
from ctxfold.policy import Policy
from ctxfold.report import Cut, Report, Totals
from ctxfold.summaries.protocol import Summarizer, SummaryReply, SummaryTask

__all__ = [
    "ContextError",
    "ContextManager",
    "ContextOverflow",
    "Cut",
    "Fitted",
    "InvalidRequest",
    "Policy",
    "Report",
    "SessionSummary",
    "Summarizer",
    "SummaryReply",
    "SummaryTask",
    "Totals",
    "importance_filter",
    "prune",
    "rolling_window",
    "wrap",
]
