"""The most that a request is likely to use."""

import pytest

from costs.usage import Usage
from ctxadmin.gateway import estimates
from ctxadmin.gateway.calls import Call, encode
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route


def estimate(request, route=Route.MESSAGE):
    return estimates.of_call(Call(route, None, Labels(), {}, encode(request), request))


def tokens(content, **fields):
    request = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": content}], **fields}
    [(_, usage)] = estimate(request)
    return Usage.read(usage).tokens()


def test_the_reply_is_as_long_as_it_may_be_and_the_prompt_is_written_to_the_cache():
    plain, long_lived = tokens("word " * 1000), tokens("word " * 1000, cache_control={"ttl": "1h"})
    assert (plain.output, plain.cache_write_5m > 2500, long_lived.cache_write_1h > 2500) == (50, True, True)


def test_an_image_counts_by_its_tokens_and_not_by_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 2_000_000}}
    assert 4784 < tokens([{"type": "tool_result", "content": [image]}]).prompt < 5000


def test_what_the_upstream_fetches_itself_has_an_allowance():
    assert tokens([{"type": "document", "source": {"type": "url", "url": "x"}}]).prompt > 100_000
    searching = [
        tokens("Hi", tools=[{"type": "web_search_20250305", "max_uses": most}]) for most in (2, None)
    ]
    assert [each.prompt // 50_000 for each in searching] == [2, 10]


@pytest.mark.parametrize("odd", [None, -1, 10**30, 1.5, True, "source", [1, [None]], {"source": 1}])
def test_a_field_of_any_type_gives_a_usage_that_can_be_priced(odd):
    request = dict.fromkeys(["model", "max_tokens", "messages", "tools", "speed", "requests"], odd)
    [(model, usage)] = estimate(request)
    assert isinstance(model, str)
    assert Usage.read(usage).tokens().output > 0
    assert estimate(request, Route.NEW_BATCH) == []
