import gzip
import json
import logging
import socket

import pytest
from aiohttp import web

from ctxfold.proxy.bodies import zstd
from ctxfold.testing import FakeProvider, Refusal
from tests.proxy.harness import HELLO, KEY, PATHS, PATIENCE
from tests.support import Conversation


def status(proxy, line, *headers):
    """By way of a bare socket, since a client would tidy the request."""
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), PATIENCE) as connection:
        connection.sendall("\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode())
        return int(connection.recv(12)[9:])


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"sec-fetch-site": "cross-site"},
        {"host": "page.example:8787"},
        {"host": "localhost.page.example"},
        {"host": "page.example@localhost"},
    ],
)
def test_a_web_page_cannot_use_it(stage, headers):
    upstream = stage.upstream()
    proxy = stage.proxy(upstream)
    assert proxy.call("chat", HELLO, **headers).status_code == 403
    assert proxy.get("/ctxfold/metrics", headers=headers).status_code == 403
    assert not upstream.seen


@pytest.mark.parametrize("headers", [{"host": "LOCALHOST:1"}, {"host": "[::1]:8787"}, {"sec-fetch-mode": "cors"}])
def test_ordinary_clients_can(stage, headers):
    assert stage.proxy(stage.upstream()).call("chat", HELLO, **headers).status_code == 200


def test_a_token_guards_all_but_the_health_route_and_stays_here(stage):
    upstream = stage.upstream()
    proxy = stage.proxy(upstream, token="open sesame")
    assert proxy.call("chat", HELLO).status_code == 401
    assert proxy.call("chat", HELLO, **{"x-ctxfold-token": "open"}).status_code == 401
    assert proxy.get("/ctxfold/metrics").status_code == proxy.post("/ctxfold/recall", json={}).status_code == 401
    assert proxy.get("/ctxfold/health").status_code == 200 and not upstream.seen
    assert proxy.call("chat", HELLO, **{"x-ctxfold-token": "open sesame", "host": "proxy.example"}).status_code == 200
    assert not any("x-ctxfold-token" in seen.headers for seen in upstream.seen)


def test_no_path_header_or_redirect_leads_to_another_server(stage):
    other = stage.upstream()
    address = other.url.removeprefix("http://")

    async def moved(request):
        return web.Response(status=307, headers={"location": other.url})

    upstream = stage.upstream(moved, pages={"/base/v1/models": moved})
    proxy = stage.proxy(f"{upstream.url}/base")
    assert proxy.call("chat", HELLO, **{"host": address, "x-forwarded-host": address}).status_code == 307
    for line in (f"GET {other.url}/x", f"CONNECT {address}", "GET /../x", "GET /v1/%2e%2E/%2e%2e/x", "OPTIONS *"):
        assert status(proxy, line) == 400, line
    for line in (f"GET //{address}/x", f"GET /@{address}/x"):
        assert status(proxy, line) == 404
    assert not other.seen and all(seen.target.startswith("/base/") for seen in upstream.seen)


def test_one_callers_cookie_is_not_sent_for_another(stage):
    async def sets(request):
        return web.Response(headers={"set-cookie": "who=first"})

    upstream = stage.upstream(sets)
    proxy = stage.proxy(upstream.url.replace("127.0.0.1", "localhost"))
    assert proxy.call("chat", HELLO).headers["set-cookie"] == "who=first"
    proxy.cookies.clear()
    proxy.call("chat", HELLO, key="second")
    assert "cookie" not in upstream.posts[1].headers


def test_callers_with_different_keys_share_no_folds(stage):
    proxy, request = stage.proxy(stage.upstream(), window=4_000), Conversation("chat").user("Go.").work(20).request()
    actions = [proxy.call("chat", request, key).headers["x-ctxfold-action"] for key in ("one", "two", "one")]
    assert actions == ["folded", "folded", "fitted"]
    assert proxy.post(PATHS["chat"], json=request, headers={"api-key": "two"}).headers["x-ctxfold-action"] == "fitted"


def test_a_body_past_the_limit_is_refused_before_it_is_sent(stage):
    proxy = stage.proxy(stage.upstream(), max_body=1)
    assert status(proxy, "POST /v1/messages", "Content-Length: 2000000", "Expect: 100-continue") == 413
    assert status(proxy, "POST /v1/messages", "Content-Length: 20", "Expect: 100-continue") == 100


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/files"])
def test_so_is_one_that_comes_in_chunks_or_inflates_past_it(stage, path):
    upstream, large = stage.upstream(), b" " * 2**21
    proxy = stage.proxy(upstream, max_body=1)
    bodies = {
        "identity": iter([large]),
        "gzip": gzip.compress(b" ") + gzip.compress(large),
        "zstd": zstd.compress(large),
    }
    for coding, body in bodies.items():
        assert proxy.post(path, content=body, headers={"content-encoding": coding}).status_code == 413
    assert proxy.post(path, content=b"no", headers={"content-encoding": "gzip"}).status_code == 400
    assert proxy.post(path, content=b"no", headers={"content-encoding": "br"}).status_code == 415
    assert not upstream.seen


def test_the_key_is_in_neither_the_store_nor_the_log(stage, tmp_path, caplog):
    def reply(body):
        if body["model"] == "writer":
            raise Refusal(f"Incorrect API key provided: {KEY}", status=401)
        return "OK."

    caplog.set_level(logging.DEBUG, "ctxfold")
    caplog.set_level(logging.DEBUG, "aiohttp")
    request = Conversation("chat").user("Go.").work(60).request()
    with FakeProvider(replies=reply) as provider:
        proxy = stage.proxy(provider, window=8_000, store=str(tmp_path / "store.db"), summarizer="writer")
        proxy.call("chat", request)
        assert provider.refusals
    assert proxy.post(f"{PATHS['chat']}?key={KEY}", content=json.dumps(request)).status_code == 502
    assert status(proxy, "GET /", f"Authorization: Bearer {KEY}\0") == 400
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"item_" in stored and "fold " in caplog.text
    assert KEY.encode() not in stored and KEY not in caplog.text + proxy.get("/ctxfold/metrics").text
