"""What responses say that requests cost: the running totals, and the correction to the count."""

import threading
from typing import Any

from ctxfold.counting import calibration
from ctxfold.counting.calibration import Reading
from ctxfold.counting.models import price
from ctxfold.dialects.base import Bill
from ctxfold.dialects.plain import Malformed, describe, plain
from ctxfold.errors import InvalidRequest
from ctxfold.history import Json
from ctxfold.manager.fitted import Fitted
from ctxfold.manager.records import Records
from ctxfold.report import Totals


class Billing:
    def __init__(self, records: Records) -> None:
        self.totals = Totals()
        self._records = records
        self._lock = threading.Lock()

    def observe(self, fitted: Fitted, response: Any) -> None:
        job = fitted._call.job
        if (bill := job.log.dialect.bill(_plain(response))) is None:
            return
        cost = price(job.log.dialect.meter.model.name, bill.usage)
        with self._lock:
            old = self.totals
            self.totals = Totals(
                calls=old.calls + 1,
                input_tokens=old.input_tokens + bill.usage.input,
                output_tokens=old.output_tokens + bill.usage.output,
                cached_tokens=old.cached_tokens + bill.usage.cached,
                cost=old.cost if cost is None else (old.cost or 0) + cost,
                window_share=(bill.prompt or fitted.tokens) / job.budget.window,
            )
            self._calibrate(fitted, bill)

    def _calibrate(self, fitted: Fitted, bill: Bill) -> None:
        call, decision = fitted._call, fitted._decision
        if bill.prompt is None or call.held_by:
            return
        log = call.job.log
        ratio, last = self._records.calibration(call.scope, log)
        raw = call.job.frame.tokens + decision.view.tokens
        new = Reading(len(log), decision.fold.epoch, raw, bill.prompt, bill.usage.output)
        self._records.save_calibration(call.scope, log, *calibration.learn(ratio, last, new, log.messages), last)


def _plain(response: Any) -> Json:
    try:
        data = response if isinstance(response, dict) and isinstance(response.get("usage"), dict) else plain(response)
    except Malformed as fault:
        raise InvalidRequest(fault.at("response")) from None
    if not isinstance(data, dict):
        raise InvalidRequest(f"response: expected an object, got {describe(response)}")
    return data
