"""When to fold, and how far."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ctxfold.folding.essentials import Essentials
from ctxfold.folding.fold import Fold
from ctxfold.folding.job import Job
from ctxfold.folding.squeeze import USABLE
from ctxfold.folding.view import View
from ctxfold.history import Kind, Message, Step

DEFAULT_SHARE = 0.8
DEPTH = 0.5  # of a trigger: where its fold aims
_NO_LIMIT = 10**12


class Load(NamedTuple):
    tokens: int = 0
    bytes: int = 0
    images: int = 0
    messages: int = 0
    turns: int = 0

    def plus(self, step: Step) -> "Load":
        return Load(
            self.tokens + step.tokens,
            self.bytes + step.bytes,
            self.images + step.images,
            self.messages + sum(message.role != "system" for message in step.messages),
            self.turns + step.holds(Kind.REQUEST),
        )

    def within(self, other: "Load") -> bool:
        return all(own <= most for own, most in zip(self, other, strict=True))


def load(steps: Iterable[Step]) -> Load:
    total = Load()
    for step in steps:
        total = total.plus(step)
    return total


@dataclass(frozen=True)
class Goal:
    target: Load
    ceiling: int  # the tokens that earlier requests may stretch the target to


def breach(job: Job, view: View) -> str | None:
    """Why the provider would refuse this, if it would."""
    if (tokens := job.tokens(view)) > job.budget.tokens:
        return f"{tokens:,} tokens are over the budget of {job.budget.tokens:,}"
    if view.bytes > job.max_bytes:
        return f"{view.bytes:,} bytes are over the limit of {job.max_bytes:,}"
    if view.images and view.images > (most := job.max_images(view.messages)):
        return f"{view.images:,} images or pages are over the limit of {most:,}"
    if len(view.messages) > (most := job.log.dialect.max_messages or _NO_LIMIT):
        return f"{len(view.messages):,} messages are over the limit of {most:,}"
    return None


def reached(job: Job, fold: Fold, view: View) -> str | None:
    """The trigger that this request has reached, if a fold could take it well below."""
    policy = job.policy
    by_tokens = job.tokens(view) >= _trigger(job)
    messages = sum(message.role != "system" for message in view.messages) if policy.at_messages else 0
    turns = _turns(view.messages) if policy.at_turns else 0
    if not by_tokens and messages < (policy.at_messages or _NO_LIMIT) and turns < (policy.at_turns or _NO_LIMIT):
        return None
    fixed = load(Essentials(job, fold).steps())
    if by_tokens and view.tokens >= _threshold(job, fixed.tokens):
        return f"{job.tokens(view):,} tokens reached the trigger of {_trigger(job):,}"
    if policy.at_messages and messages >= max(policy.at_messages, fixed.messages + 2 + policy.at_messages // 4):
        return f"{messages:,} messages reached the trigger of {policy.at_messages:,}"
    if policy.at_turns and turns >= max(policy.at_turns, fixed.turns + 1 + policy.at_turns // 4):
        return f"{turns:,} turns reached the trigger of {policy.at_turns:,}"
    return None


def goal(job: Job, view: View, fixed: Load, *, by_hand: bool) -> Goal:
    threshold, policy = _threshold(job, fixed.tokens), job.policy
    tokens = max(job.room(_trigger(job) * DEPTH), fixed.tokens + int(0.4 * (threshold - fixed.tokens)))
    ceiling = min((tokens + threshold) // 2, job.room(job.budget.tokens * USABLE))
    if by_hand:
        tokens = min(tokens, fixed.tokens + int(0.4 * (view.tokens - fixed.tokens)))
    most_messages = min(policy.at_messages or _NO_LIMIT, job.log.dialect.max_messages or _NO_LIMIT)
    halves = (job.max_bytes, job.max_images(view.messages), most_messages - 2, policy.at_turns or _NO_LIMIT)
    rest = (
        max(int(limit * DEPTH), own + (limit - own) // 4, own) for limit, own in zip(halves, fixed[1:], strict=True)
    )
    return Goal(Load(min(tokens, ceiling), *rest), ceiling)


def _trigger(job: Job) -> int:
    policy = job.policy
    share = policy.at_share or (1 if policy.at_tokens else DEFAULT_SHARE)
    return min(int(job.budget.tokens * share), policy.at_tokens or _NO_LIMIT)


def _threshold(job: Job, fixed: int) -> int:
    """The trigger, raised where what must stay is so near it that every call would fold."""
    stride = min(job.scale.raw_within(_trigger(job) * (1 - DEPTH)), int(0.8 * (job.room(job.budget.tokens) - fixed)))
    return max(job.room(_trigger(job)), fixed + max(stride, 1))


def _turns(messages: list[Message]) -> int:
    return sum(message.role == "user" and message.holds(Kind.REQUEST) for message in messages)
