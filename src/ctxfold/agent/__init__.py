"""A small agent loop over a wrapped client, with sub-agents that work in contexts of their own."""

from ctxfold.agent.loop import Agent
from ctxfold.agent.outcome import Event, Result
from ctxfold.agent.subagent import Subagent

__all__ = ["Agent", "Event", "Result", "Subagent"]
