"""The report, the advice and the findings, from made-up figures."""

import pytest

from conversations.lab import chart, findings
from conversations.lab.advice import advise
from conversations.lab.report import Report, Row, Traffic
from conversations.lab.wording import less_or_more
from conversations.models import LabCandidate
from conversations.templatetags.lab import share

DOLLAR = 10**9


def row(name, dollars, missed=0, *, strategy="hybrid", cache=True, **figures):
    candidate = LabCandidate(pk=1, name=name, settings={"strategy": strategy, "cache": cache})
    cost = None if dollars is None else dollars * DOLLAR
    return Row(candidate, cost_nanos=cost, missed=missed, **{"input_tokens": 1000, **figures})


def full(dollars=100, **figures):
    return row("full history", dollars, strategy="full", **figures)


def report(*rows, **traffic):
    return Report(Traffic(**{"conversations": 200, "calls": 2000, "needed": 1000, **traffic}), rows)


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        (
            [full(), row("hybrid", 62, 10), row("window", 40, 400), row("recall", 70)],
            "hybrid keeps 99% of needed facts and would have cost 38% less than full history over these 200 "
            "conversations.",
        ),
        (
            [full(), row("same", 100), row("window", 190, 400)],
            "Full history is the cheapest over these 200 conversations, and it loses nothing.",
        ),
        (
            [full(1000), row("summary", 997), row("window", 400, 400)],
            "Full history loses nothing, and no candidate that keeps 98% of needed facts saves 1% over these "
            "200 conversations.",
        ),
        (
            [full(), row("plain", 80, strategy="full", cache=False)],
            "Full history without cache markers is the cheapest over these 200 conversations, and it loses "
            "nothing.",
        ),
        (
            [full(), row("window", 50, 21)],
            "Full history is the cheapest way to keep 98% of needed facts over these 200 conversations: "
            "window would have cost 50% less, but keeps 97%.",
        ),
        (
            [full(overflows=3), row("hybrid", 120)],
            "hybrid keeps every needed fact and would have cost 20% more than full history over these 200 "
            "conversations, where full history would overflow the window on 3 turns.",
        ),
        (
            [full(overflows=3), row("hybrid", 60, 100), row("window", 40, 400)],
            "Nothing that fits the window keeps 98%; at best, hybrid keeps 90% of needed facts and would "
            "have cost 40% less than full history over these 200 conversations.",
        ),
        ([full(overflows=1)], "Every candidate would overflow the model's window, so try smaller budgets."),
        (
            [full(None, unpriced=200)],
            "Costs cannot be compared, because the model of these conversations has no price.",
        ),
        (
            [full(unpriced=199)],
            "Full history is the cheapest over the 1 priced conversation, and it loses nothing.",
        ),
    ],
)
def test_the_advice_is_one_sentence(rows, sentence):
    assert advise(report(*rows)).sentence == sentence


@pytest.mark.parametrize(("keep", "name"), [(100, "full history"), (98, "hybrid"), (60, "window")])
def test_it_names_the_cheapest_that_keeps_the_share_asked_for(keep, name):
    rows = [full(), row("hybrid", 62, 20), row("window", 40, 400)]
    assert advise(report(*rows), keep).row.candidate.name == name


def test_with_no_needed_fact_it_says_that_forgetting_is_untested():
    untested = report(full(), row("window", 40), needed=0)
    assert advise(untested).sentence.endswith("no reply reused a fact, so what it forgets is untested.")
    assert chart.trade_offs(untested, None) is None


def test_a_best_trade_off_is_one_that_nothing_beats_on_both_counts():
    rows = [full(), row("a", 40, 400), row("b", 50, 400), row("c", 60, 10), row("d", 10, overflows=1)]
    result = report(*rows)
    assert [each.candidate.name for each in result.rows if each.is_best_trade_off] == [
        "a",
        "c",
        "full history",
    ]
    [line] = [
        each for each in chart.trade_offs(result, None)["data"] if each.get("name") == "Best trade-offs"
    ]
    assert (line["x"], line["y"]) == ([40, 60, 100], [60, 99, 100])


def test_a_candidate_that_is_priced_in_fewer_conversations_does_not_pass_for_cheap():
    result = report(full(), row("own summary model", 5, unpriced=150))
    assert result.rows[-1].cost_nanos is None
    assert advise(result).row is result.full


class TestFindings:
    def test_the_advice_is_set_against_the_real_bill_and_the_default(self):
        best = row("hybrid", 60, billed_calls_nanos=6 * DOLLAR)
        result = report(full(is_default=True), best, billed_calls=150, billed_nanos=24 * DOLLAR)
        assert list(findings.savings(result, best)) == [
            "It comes to 75% less than the $24.00 that you were billed for the 150 calls with a recorded "
            "charge.",
            "It costs 40% less than your default policy.",
        ]

    def test_fewer_tokens_for_a_larger_bill_is_pointed_out(self):
        result = report(full(cache_read_tokens=990), row("window", 190, input_tokens=220))
        assert list(findings.savings(result, result.full)) == [
            "Fewer tokens, larger bill: window sends 78% fewer than full history and costs 90% more. "
            "It reads 0% of them from the prompt cache, against 99%."
        ]

    @pytest.mark.parametrize(
        ("dollars", "overflows", "is_told"), [(110, 0, True), (90, 0, False), (110, 2, False)]
    )
    def test_a_budget_whose_cuts_cost_more_than_they_save_is_pointed_out(self, dollars, overflows, is_told):
        auto = row("auto at 3,000 tokens", dollars, strategy="auto", cache_write_tokens=300)
        auto.candidate.settings["token_budget"] = 3000
        result = report(full(peak_tokens=11_931, cache_write_tokens=100, overflows=overflows), auto)
        assert list(findings.savings(result, result.full)) == is_told * [
            "A larger budget would be cheaper: auto at 3,000 tokens costs 10% more than full history, since "
            "each cut writes the cached prompt again. At 14,000 tokens, none of these conversations would "
            "be cut."
        ]

    def test_the_cache_is_not_blamed_for_what_summaries_cost(self):
        result = report(full(), row("summary", 190, input_tokens=220))
        assert list(findings.savings(result, result.full)) == []

    @pytest.mark.parametrize(
        ("traffic", "words"),
        [
            ({"needed": 4}, "reused only 4 facts"),
            ({"forgot": 1}, "forgot a fact in 1 conversation"),
            ({"untimed": 2}, "2 conversations came without message times"),
        ],
    )
    def test_weak_evidence_is_owned_up_to(self, traffic, words):
        [caveat] = findings.caveats(report(full(), **traffic))
        assert words in caveat


def test_rounding_never_turns_nearly_all_into_all():
    assert [share(each) for each in (1, 0.99999, 0.57, 0, None)] == ["100%", "99.9%", "57.0%", "0%", "—"]
    assert [less_or_more(each) for each in (-0.999, 0.004, 0)] == [
        "over 99% less",
        "under 1% more",
        "no more",
    ]
