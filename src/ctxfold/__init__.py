"""A context manager for LLM agents: any request in, a valid one that fits out."""

from ctxfold.errors import ContextError, ContextOverflow, InvalidRequest
from ctxfold.folding.alone import importance_filter, prune, rolling_window
from ctxfold.folding.checkpoint.session import SessionSummary
from ctxfold.injection.instructions import Instructions
from ctxfold.injection.selection import ToolSelection
from ctxfold.integrations.summarizers import AnthropicSummarizer, OpenAISummarizer
from ctxfold.integrations.wrap import wrap
from ctxfold.manager import ContextManager, Fitted
from ctxfold.policy import Policy
from ctxfold.report import Cut, Report, Totals
from ctxfold.summaries.protocol import Summarizer, SummaryReply, SummaryTask

__all__ = [
    "AnthropicSummarizer",
    "ContextError",
    "ContextManager",
    "ContextOverflow",
    "Cut",
    "Fitted",
    "Instructions",
    "InvalidRequest",
    "OpenAISummarizer",
    "Policy",
    "Report",
    "SessionSummary",
    "Summarizer",
    "SummaryReply",
    "SummaryTask",
    "ToolSelection",
    "Totals",
    "importance_filter",
    "prune",
    "rolling_window",
    "wrap",
]
