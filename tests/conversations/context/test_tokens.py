import base64
import struct

import pytest

from conversations.context import count_content, count_text, count_tools, default_factor, family
from tests.conversations.context.histories import PIXEL, TOOLS, result


def attached(kind, data):
    return {"type": kind, "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


def png(width, height):
    pixel = base64.b64decode(PIXEL)
    return attached("image", pixel[:16] + struct.pack(">II", width, height) + pixel[24:])


def test_chinese_takes_far_more_than_a_token_for_four_characters():
    text = "请帮我查一下上周订购的蓝色台灯什么时候能够送到"
    assert count_text(text) >= len(text)


@pytest.mark.parametrize("text", ["<|endoftext|>", " " * 2_000_000], ids=["special", "spaces"])
def test_text_that_tiktoken_would_refuse_is_counted(text):
    assert 1 < count_text(text) < len(text)


@pytest.mark.parametrize(
    ("block", "tokens"),
    [
        (png(280, 57), 30),
        (png(4000, 3000), 1568),
        ({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}, 1568),
        (attached("image", b"not an image"), 1568),
        (result(content=[png(280, 57)]), 55),
        (attached("document", b"%PDF /Type /Pages /Type /Page /Type/Page"), 4000),
    ],
)
def test_an_attachment_counts_by_its_size_and_not_as_text(block, tokens):
    assert count_content([block]) == tokens


def test_tools_bring_a_hidden_prompt_once_and_a_deferred_one_costs_nothing():
    one, two = count_tools(TOOLS), count_tools(TOOLS * 2)
    assert (count_tools([]), 2 * one - two) == (0, 400)
    assert count_tools([*TOOLS, TOOLS[0] | {"defer_loading": True}]) == one


@pytest.mark.parametrize(
    ("model", "name", "factor"),
    [
        ("claude-sonnet-4-5-20250929", "sonnet-4-5", 1.1),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "sonnet-4-0", 1.1),
        ("claude-3-5-haiku-latest", "haiku-3-5", 1.1),
        ("anthropic/claude-opus-4.8", "opus-4-8", 1.4),
        ("claude-fable-5", "fable-5-0", 1.4),
        ("House-Model", "house-model", 1.1),
    ],
)
def test_a_models_family_ignores_its_provider_and_date(model, name, factor):
    assert (family(model), default_factor(model)) == (name, factor)
