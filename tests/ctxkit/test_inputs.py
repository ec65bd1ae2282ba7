import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ctxkit import inputs
from ctxkit.errors import Refused

texts = st.text(st.sampled_from('a"\\\n\x00\ud83d\ude00订😀u0[{'), max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def outcome(parse, document):
    try:
        return repr(parse(document))
    except Refused as refusal:
        return refusal.status, str(refusal)


def assert_as_the_standard_parser(document):
    forms = [document, *(document.encode(name, "surrogatepass") for name in ("utf-8", "utf-8-sig", "utf-16"))]
    for form in forms:
        assert outcome(inputs.loads, form) == outcome(inputs._parse_and_clean, form)


@settings(max_examples=200)
@given(values, st.booleans())
@example(10**400, True)
def test_any_value_is_read_as_the_standard_parser_reads_it(value, ensure_ascii):
    assert_as_the_standard_parser(json.dumps(value, ensure_ascii=ensure_ascii))


def test_odd_and_broken_documents_get_the_standard_parsers_answer():
    numbers = ["1e999", '{"a": [-1e999]}', "-0", "-0.0", "1E2", "01", "1.", "5e-324", "9" * 4300, "9" * 4301]
    broken = ["", " ", "[1,]", "{} x", '"\t"', '"\\x"', "nan", '{"a": 1, "b": 2, "a": 3}', "\x0c1"]
    nested = [f"{'[' * n}{inner}{']' * n}" for n in (99, 100, 101, 201, 5000) for inner in ("", "1", "{}")]
    for document in numbers + broken + nested:
        assert_as_the_standard_parser(document)


def test_ordinary_input_is_not_walked_value_by_value(monkeypatch):
    monkeypatch.setattr(inputs, "clean", None)
    assert inputs.loads('{"a": [1.5, "订\\ud83d\\ude00", {}]}'.encode()) == {"a": [1.5, "订😀", {}]}


@pytest.mark.parametrize("document", ["[[], [], {}]", b"[[], [], {}]"])
def test_too_many_containers_are_refused_but_brackets_in_text_are_not(monkeypatch, document):
    monkeypatch.setattr(inputs, "MAX_CONTAINERS", 3)
    with pytest.raises(Refused, match="4 arrays and objects"):
        inputs.loads(document)
    assert inputs.loads('["[[[["]') == ["[[[["]
