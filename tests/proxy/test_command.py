import signal
import subprocess
import sys
import threading

import pytest

from ctxfold import ContextError, Policy
from ctxfold.proxy.settings import load
from tests.proxy.harness import CTXFOLD, HELLO, PATHS, PATIENCE, chunk, clean_environment, streaming

UPSTREAM = {"upstream": "http://localhost"}


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(), timeout=PATIENCE)


def test_it_starts_with_no_set_up_and_lets_a_stream_finish_when_told_to_stop(stage, tmp_path):
    stopping, last = threading.Event(), chunk("b", finish_reason="stop")
    upstream, home = stage.upstream(streaming(chunk("a"), stopping, last)), str(tmp_path)
    process, proxy = stage.process("--upstream", upstream.url, HOME=home, XDG_DATA_HOME=home)
    with proxy.stream("POST", PATHS["chat"], json=HELLO) as response:
        pieces = response.iter_raw()
        assert next(pieces) == chunk("a")
        process.send_signal(signal.SIGTERM)
        assert "stopping" in process.stderr.readline()
        stopping.set()
        assert b"".join(pieces) == last
    assert process.wait(PATIENCE) == 0 and process.stderr.read() == ""
    assert proxy.base_url.host == "127.0.0.1" and list(tmp_path.rglob("ctxfold/proxy.db"))


def test_flags_come_before_the_environment_and_that_before_the_file(stage, tmp_path):
    (file := tmp_path / "ctxfold.toml").write_text(
        f'upstream = "{stage.upstream().url}"\nstore = ":memory:"\nwindow = 1000\nreserve = 1'
    )
    _, proxy = stage.process("--config", file, "--reserve", 300, CTXFOLD_WINDOW="5000", CTXFOLD_RESERVE="2")
    assert proxy.call("chat", HELLO).headers["x-ctxfold-budget"] == "4700"


def test_the_file_can_set_the_policy_field_by_field(tmp_path):
    (file := tmp_path / "a.toml").write_text('max-body = 8\n[policy]\npreset = "simple"\nprotect_tools = ["plan"]')
    assert load(str(file), UPSTREAM).policy == Policy.preset("simple", protect_tools=["plan"])
    assert load(str(file), UPSTREAM | {"policy": "large"}).policy == Policy.preset("large", protect_tools=["plan"])


def test_the_file_can_have_a_byte_order_mark_and_crlf(tmp_path):
    (file := tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbfwindow = 9000\r\n[policy]\r\nat_share = 0.7\r\n")
    settings = load(str(file), UPSTREAM)
    assert (settings.window, settings.policy.at_share) == (9000, 0.7)


def test_a_token_that_kept_its_line_ending_still_lets_clients_in(stage):
    _, proxy = stage.process("--upstream", stage.upstream().url, "--store", ":memory:", CTXFOLD_TOKEN="open\r\n")
    assert proxy.call("chat", HELLO, **{"x-ctxfold-token": "open"}).status_code == 200
    assert proxy.call("chat", HELLO).status_code == 401


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('host = "0.0.0.0"', "needs an access token"),
        ('host = ""', "needs an access token"),
        ("windw = 1", "no setting named windw"),
        ('port = "80"', "port cannot be of type str"),
        ("port = 70000", "port must be"),
        ("timeout = nan", "timeout must be"),
        ('policy = "huge"', "preset must be one of"),
        ("[policy]\nnovel = 1", "novel"),
        ('summarizer-url = "http://localhost"', "needs a model"),
        ('summarizer = "m"\n[policy]\nprepare_summaries = true', "does not outlast"),
        ("=", "a.toml"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, complaint):
    (file := tmp_path / "a.toml").write_text(text)
    with pytest.raises(ContextError, match=complaint):
        load(str(file), UPSTREAM)


@pytest.mark.parametrize("url", ["localhost:80", "ftp://a", "http://me:secret@a", "http://a?key=secret", "http://a:b"])
def test_a_bad_upstream_is_refused_without_being_quoted(url):
    with pytest.raises(ContextError, match="upstream must be") as caught:
        load(None, {"upstream": url})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("command", "extra"), [("serve", "proxy"), ("mcp", "mcp")])
def test_a_missing_extra_is_one_line(command, extra):
    done = python(f"import sys; sys.modules['aiohttp'] = None; {CTXFOLD[-1]}", command)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and f"pip install '.[{extra}]'" in done.stderr


def test_the_command_line_loads_neither_the_engine_nor_the_server_stack():
    stack = "{'ctxfold.manager', 'aiohttp', 'mcp', 'prometheus_client'}"
    assert python(f"import sys, ctxfold.cli; print({stack} & sys.modules.keys())").stdout == "set()\n"
