import gzip

import pytest
from aiohttp import web

from ctxfold.proxy.upstream import Upstream
from tests.proxy.harness import HELLO


@pytest.mark.parametrize(
    ("base", "target", "expected"),
    [
        ("", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("/v1", "/v1/messages", "/v1/messages"),
        ("/v1/", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/props", "/props"),
        ("/api/v1", "/v1/models", "/api/v1/models"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1beta/openai/", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("/backend/codex", "/responses", "/backend/codex/responses"),
    ],
)
def test_the_upstream_url_works_with_or_without_its_version(base, target, expected):
    assert str(Upstream(f"http://localhost{base}", None).url(target)) == f"http://localhost{expected}"


def test_other_routes_are_relayed_with_their_query_headers_and_bytes(stage):
    packed = gzip.compress(b"answer")

    async def files(request):
        headers = [("content-encoding", "gzip"), ("x-two", "a"), ("x-two", "b")]
        return web.Response(status=207, body=packed, headers=headers)

    upstream = stage.upstream(pages={"/v1/files/a/b": files})
    headers = {"x-novel": "1", "connection": "x-hop", "x-hop": "1"}
    with stage.proxy(upstream).stream("PUT", "/v1/files/a%2Fb?x=%20&x=2", content=b"\0\1", headers=headers) as response:
        assert (response.status_code, b"".join(response.iter_raw())) == (207, packed)
        assert response.headers.get_list("x-two") == ["a", "b"]
    (seen,) = upstream.seen
    assert (seen.method, seen.target, seen.body) == ("PUT", "/v1/files/a%2Fb?x=%20&x=2", b"\0\1")
    assert seen.headers["x-novel"] == "1" and not {"x-hop", "content-type"} & {name.lower() for name in seen.headers}


def test_an_answer_that_is_compressed_unasked_is_still_read(stage):
    async def packed(request):
        body = gzip.compress(b'{"usage": {"prompt_tokens": 9}}')
        return web.Response(body=body, headers={"content-encoding": "gzip"})

    proxy = stage.proxy(stage.upstream(packed))
    assert proxy.call("chat", HELLO).json() == {"usage": {"prompt_tokens": 9}}
    assert proxy.metric('tokens_total{kind="billed"}') == 9


def test_the_upstreams_own_health_route_is_not_hidden(stage):
    proxy = stage.proxy(stage.upstream(pages={"/health": {"theirs": True}}))
    assert proxy.get("/health").json() == {"theirs": True} and proxy.head("/health").status_code == 200
    assert proxy.get("/ctxfold/other").status_code == 404


def test_a_websocket_is_told_to_use_http(stage):
    headers = {"connection": "upgrade", "upgrade": "websocket"}
    assert stage.proxy(stage.upstream()).get("/v1/responses", headers=headers).status_code == 426
