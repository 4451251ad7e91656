"""What every method of the manager shares: reading a request, and deciding about it once."""

from dataclasses import dataclass, field
from functools import cached_property

from ctxfold.counting import calibration
from ctxfold.counting.budget import budget
from ctxfold.counting.models import describe
from ctxfold.counting.tokens import Meter, Tokenizer
from ctxfold.dialects import envelope
from ctxfold.dialects.detect import detect, named
from ctxfold.dialects.envelope import Frames
from ctxfold.dialects.logs import Logs
from ctxfold.errors import InvalidRequest
from ctxfold.folding.decide import Decision, decide
from ctxfold.folding.fold import NO_FOLD, Fold
from ctxfold.folding.job import Job
from ctxfold.folding.marks import Marks
from ctxfold.folding.view import as_given
from ctxfold.manager.call import Call
from ctxfold.manager.records import Records, digest
from ctxfold.policy import Policy, signature


@dataclass(frozen=True, kw_only=True)
class Engine:
    window: int | None
    reserve: int | None
    model: str | None
    dialect: str | None
    policy: Policy
    tokenizer: Tokenizer
    records: Records
    logs: Logs = field(default_factory=Logs)
    frames: Frames = field(default_factory=Frames)

    def read(self, given: object, scope: str | None, name: str | None, focus: str | None = None) -> tuple[Call, Fold]:
        """The request, and the fold on record for its history."""
        if scope is not None and not isinstance(scope, str):
            raise ValueError(f"scope must be a string, not {type(scope).__name__}")
        request = envelope.checked(given)
        model = describe(self.model or envelope.model_name(request))
        chosen = name or self.dialect
        kind, guessed = (named(chosen), False) if chosen else detect(request, model)
        dialect = kind(Meter(model, self.tokenizer), self.policy.is_request)
        fields = {} if isinstance(request, list) else request
        held_by = dialect.held_by_server(fields)
        place = dialect.history_key if fields else "messages"
        history = [] if held_by and not fields.get(place) else envelope.history(request, dialect)
        if not history and not held_by:
            raise InvalidRequest(f"{place}: expected at least one message")
        frame = self.frames.measure(request, dialect)
        owner = digest(scope or "")
        log = self.logs.read(digest(scope or "", self._settings), dialect, history, place)
        fold = NO_FOLD if held_by else self.records.fold(log)
        ratio, reading = self.records.calibration(owner, log)
        job = Job(
            log,
            frame,
            budget(model, self.window, self.reserve, envelope.output_limit(request, dialect), ratio.window),
            calibration.scale(ratio, reading, fold.epoch, log.messages),
            self.policy,
            Marks(),
            drops_stale_thinking=bool(fields and dialect.after_rewrite(fields)),
            focus=focus or "",
        )
        return Call(request if not fields else dict(fields), list(history), owner, job, guessed, held_by), fold

    def settle(self, call: Call, recorded: Fold, demand: str = "") -> Decision:
        """Decide, and record the decision. Of two that race, both take the one that was recorded first."""
        if call.held_by:
            reason = f"passed through: with {call.held_by}, the history is on the server"
            return Decision(NO_FOLD, as_given(call.job.log), reason=reason)
        decision = decide(call.job, recorded, demand)
        if decision.new and not self.records.save_fold(call.scope, call.job.log, decision.fold):
            winner = self.records.fold(call.job.log)
            return decision if winner.id == recorded.id else self.settle(call, winner)
        return decision

    @cached_property
    def _settings(self) -> str:
        return repr((self.window, self.reserve, signature(self.policy)))
