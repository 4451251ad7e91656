"""Promises 1 and 2. The fake provider refuses whatever is invalid or over its window."""

from hypothesis import given
from hypothesis import strategies as st

from ctxfold import ContextManager
from tests.promises.conversations import FEW, RESERVE, cases
from tests.support import history_of, send


@FEW
@given(data=st.data())
def test_every_call_of_a_valid_conversation_is_accepted(dialect, data):
    case = data.draw(cases(dialect))
    ctx, provider = case.manager(), case.provider()
    for request in case.conversation().requests():
        fitted = ctx.fit(request)
        assert fitted.tokens <= case.window - RESERVE
        assert not fitted.report.mends
        ctx.observe(fitted, send(fitted, provider))


@FEW
@given(data=st.data())
def test_every_call_of_a_broken_conversation_is_accepted(dialect, data):
    case = data.draw(cases(dialect, broken=True))
    ctx, provider = case.manager(), case.provider()
    for request in case.conversation().requests():
        send(ctx.fit(request), provider)


@FEW
@given(data=st.data())
def test_a_long_history_that_was_never_seen_is_accepted(dialect, data):
    case = data.draw(cases(dialect, broken=True))
    send(case.manager().fit(case.conversation().request()))


@FEW
@given(data=st.data())
def test_folding_by_hand_at_any_point_is_accepted(dialect, data):
    case = data.draw(cases(dialect))
    ctx, provider = case.manager(), case.provider()
    for request in case.conversation().requests():
        send((ctx.compact if data.draw(st.booleans()) else ctx.fit)(request), provider)


@FEW
@given(data=st.data(), fresh=st.booleans())
def test_a_history_replaced_by_the_fitted_one_is_accepted(dialect, data, fresh):
    case = data.draw(cases(dialect))
    talk, ctx, provider, kept, seen = case.conversation(), case.manager(), case.provider(), [], 0
    for whole in map(history_of, talk.requests()):
        fitted = (case.manager() if fresh else ctx).fit(talk.request(kept + whole[seen:]))
        send(fitted, provider)
        kept, seen = history_of(fitted), len(whole)
        assert str(kept).count("<ctxfold-checkpoint>") <= 1


@FEW
@given(data=st.data())
def test_a_valid_request_that_is_small_for_its_window_comes_out_as_it_went_in(dialect, data):
    request = data.draw(cases(dialect)).conversation().request(unknown_field={"kept": True})
    assert ContextManager(1_000_000, cache_markers=False).fit(request).request == request
