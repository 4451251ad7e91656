"""What to do about one request: nothing, a cap, or a fold."""

from dataclasses import dataclass, replace

from ctxfold.errors import ContextOverflow
from ctxfold.folding import triggers
from ctxfold.folding.causes import tally
from ctxfold.folding.draft import Draft
from ctxfold.folding.essentials import protected_results
from ctxfold.folding.fold import NO_FOLD, Fold
from ctxfold.folding.job import Job
from ctxfold.folding.planner import plan, with_checkpoint
from ctxfold.folding.thinking import stale_thinking
from ctxfold.folding.tiers.cap import Cap
from ctxfold.folding.view import View, applies, view

_WORTH_THE_CACHE = 0.9  # a fold that is not needed must leave no more than this share


@dataclass(frozen=True)
class Decision:
    fold: Fold
    view: View
    new: bool = False  # it must be recorded
    folded: bool = False  # it changes what had been sent
    reason: str = ""


def decide(job: Job, recorded: Fold, demand: str = "") -> Decision:
    """`demand` is a reason to fold whatever the triggers say."""
    now, mode = standing(job, recorded), job.policy.mode
    forced = triggers.breach(job, now.view) or _lost_pin(job, now.fold)
    reason = demand or forced or (triggers.reached(job, now.fold, now.view) if mode == "auto" else None)
    if reason and (mode == "auto" or (mode == "manual" and demand)):
        fold = with_checkpoint(job, *plan(job, now.fold, now.view, by_hand=bool(demand)))
        after = view(job.log, fold)
        fewer = len(after.messages) < len(now.view.messages) and not demand and "tokens" not in reason
        if forced or fewer or after.tokens < now.view.tokens * (1 if demand else _WORTH_THE_CACHE):
            now = Decision(fold, after, True, True, reason)
        elif demand:
            now = replace(now, reason="a fold would not make this request smaller")
    if problem := triggers.breach(job, now.view):
        raise _overflow(job, now.view, problem)
    if not now.new:
        return now
    fold = replace(now.fold, end=len(job.log), cuts=tally(job.log, now.fold))
    return replace(now, fold=fold.after(recorded, job.log.chain[-1], rewrites=now.folded))


def standing(job: Job, recorded: Fold) -> Decision:
    """The recorded fold, with a cap on whatever has arrived since."""
    log = job.log
    fold = recorded if applies(recorded, log) else NO_FOLD
    if job.policy.mode == "never" or "cap" not in job.policy.tiers:
        return Decision(fold, view(log, fold))
    meter, limit = log.dialect.meter, job.policy.max_result_tokens
    cap = Cap(job.marks, log.dialect, int(job.budget.window / meter.ratio), limit and int(limit / meter.ratio))
    since = max(log.step_at(fold.end) - 1, log.step_at(fold.cut), log.first_read)
    draft, capped, rewrites = Draft(log.dialect, fold), False, False
    for step in [step for step in log.steps[since:] if step.images or step.tokens > cap.least]:
        if step.start not in job.pins and (
            fresh := list(cap.edits(step, protected_results(job, step), draft.of(step)))
        ):
            draft.add(step, fresh)
            capped = True
            # Only what follows the latest reply has never been sent.
            sent = log.last_reply >= 0 and step.start < log.steps[log.last_reply].start
            rewrites = rewrites or sent or any(edit.cause == "runaway" for _, edit in fresh)
    for step in log.steps if rewrites else ():
        if fold.shows(step.start):
            draft.add(step, stale_thinking(job, step))
    fold = replace(fold, edits=draft.edits) if capped else fold
    return Decision(fold, view(log, fold), capped, rewrites, "something was too large to send whole" if capped else "")


def _lost_pin(job: Job, fold: Fold) -> str | None:
    fresh = set(job.pins).difference(fold.pins) if job.pins else ()
    lost = any(start < fold.end and (not fold.shows(start) or _cuts_text(fold, start)) for start in fresh)
    return "a message that had been cut is now pinned" if lost else None


def _cuts_text(fold: Fold, start: int) -> bool:
    return any(edit.cause != "bound" for edit in fold.edits.get(start, {}).values())


def _overflow(job: Job, shown: View, problem: str) -> ContextOverflow:
    pins, tokens = set(job.pins), job.tokens(shown)
    raw = {
        "system prompt": job.frame.system + sum(one.tokens for one in shown.messages if one.role == "system"),
        "tools": job.frame.tools,
        "pins": sum(step.tokens for step in job.log.steps if step.start in pins and step.role != "system"),
    }
    factor = tokens / max(job.frame.tokens + shown.tokens, 1)
    sizes = {name: round(size * factor) for name, size in raw.items()}
    sizes["other messages"] = max(tokens - sum(sizes.values()), 0)
    why = {"auto": "cannot shrink", "manual": "folding is by hand, so call compact()", "never": "folding is off"}
    listed = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    return ContextOverflow(f"{problem}; {why[job.policy.mode]}: {listed}", tokens, job.budget.tokens, sizes)
