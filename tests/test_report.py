import json

from ctxfold import ContextManager
from tests.support import Call, Conversation


def test_a_report_prints_its_sizes_and_each_cut_and_turns_into_json():
    report = ContextManager(8_000).fit(Conversation("chat").user("Go.").work(40).request()).report
    printed = str(report)
    assert printed.startswith(f"folded: {report.tokens_before:,} -> {report.tokens_after:,} tokens")
    assert report.cuts and all(cut.tier in printed and cut.why in printed for cut in report.cuts)
    assert json.loads(report.to_json())["cuts"][0]["tokens"] == report.cuts[0].tokens


def test_an_unchanged_request_takes_one_line():
    printed = str(ContextManager().fit(Conversation("chat").user("Hi.").request()).report)
    assert printed.startswith("unchanged") and "\n" not in printed


def test_many_mends_print_briefly_and_are_all_in_the_json():
    talk = Conversation("chat").user("Go.").assistant("", *[Call(result=None)] * 50)
    report = ContextManager().fit(talk.request()).report
    assert len(str(report).splitlines()) < 15 and "messages[2]" in str(report)
    assert len(report.to_dict()["mends"]) == 50
