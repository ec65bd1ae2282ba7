from datetime import timedelta

import pytest
from django.utils import timezone

from conversations.context import STRATEGIES
from conversations.lab import candidates, lengths, runs
from conversations.lab.report import Report
from conversations.models import Conversation, LabResult, LabRun, Policy
from ctxkit import jobs
from ctxkit.errors import Refused
from ctxkit.models import Job
from tests.conversations.lab.chats import order_chat
from tests.support.chats import forgetful_chat, saved_chat

pytestmark = pytest.mark.django_db


def new_run(*strategies, **options):
    return runs.create(Conversation.objects.all(), candidates.sweep(strategies), **options)


def state_of(run):
    run = LabRun.objects.get(pk=run.pk)
    return run.state, run.progress["done"]


@pytest.fixture
def queued(monkeypatch):
    """Seven conversations, in four batches on two lanes."""
    monkeypatch.setattr(runs, "BATCH_SIZE", 2)
    monkeypatch.setattr(runs, "LANES", 2)
    for _ in range(7):
        saved_chat("Hello", "Hi")
    run = new_run()
    runs.queue(run)
    return run


class TestWork:
    def test_a_run_is_several_jobs_of_which_only_a_few_wait_at_once(self, queued, run_jobs):
        assert (state_of(queued), queued.jobs.count()) == (("running", 0), 2)
        run_jobs()
        assert (state_of(queued), queued.jobs.count()) == (("done", 7), 4)
        assert LabResult.objects.count() == 7 * queued.candidates.count()

    def test_a_cancelled_run_keeps_what_it_had_and_can_be_resumed(self, queued, run_jobs):
        jobs.run_next(jobs.SLOW)
        runs.cancel(queued)
        run_jobs()
        assert state_of(queued) == ("cancelled", 2)
        assert Report.of(queued).traffic.conversations == 2
        runs.queue(queued)
        run_jobs()
        assert state_of(queued) == ("done", 7)

    def test_cancelling_stops_a_batch_after_the_conversation_in_hand(self, queued, run_jobs, monkeypatch):
        complete = runs.complete
        monkeypatch.setattr(runs, "complete", lambda row: (complete(row), runs.cancel(queued)))
        run_jobs()
        assert state_of(queued) == ("cancelled", 1)

    def test_a_dead_workers_batch_is_taken_up_where_it_stopped(self, queued, run_jobs):
        runs.complete(runs.pending(queued.pk).first())
        dead = queued.jobs.filter(subject=f"{queued.pk}:0")
        dead.update(state=Job.State.RUNNING, attempts=1, due_at=timezone.now() + timedelta(seconds=30))
        run_jobs()
        assert state_of(queued) == ("running", 4)
        dead.update(due_at=timezone.now())
        run_jobs()
        assert state_of(queued) == ("done", 7)
        assert Report.of(queued).traffic.calls == 7

    def test_two_workers_on_one_conversation_count_it_once(self, queued):
        first, second = runs.pending(queued.pk).first(), runs.pending(queued.pk).first()
        runs.complete(first)
        runs.complete(second)
        assert LabResult.objects.count() == queued.candidates.count()

    def test_a_failure_stops_the_run_with_its_reason(self, queued, run_jobs, monkeypatch):
        monkeypatch.setattr(runs, "complete", lambda row: 1 / 0)
        run_jobs()
        assert (state_of(queued), queued.error) == (("stopped", 0), "ZeroDivisionError: division by zero")

    def test_a_conversation_that_is_deleted_meanwhile_leaves_the_run(self, queued, run_jobs):
        in_hand = runs.pending(queued.pk).first()
        Conversation.objects.filter(pk=in_hand.conversation_id).delete()
        runs.complete(in_hand)
        run_jobs()
        assert state_of(queued) == ("done", 6)

    def test_the_jobs_of_a_deleted_run_end_quietly(self, queued, run_jobs):
        queued.delete()
        run_jobs()
        assert set(Job.objects.values_list("state", flat=True)) == {"done"}

    def test_no_model_is_called_and_nothing_is_summarised(self, claude):
        conversation = order_chat(60)
        run = runs.create(Conversation.objects.all(), candidates.sweep(STRATEGIES, [1000]))
        runs.finish(run)
        assert any(row.overhead_nanos for row in Report.of(run).rows)
        assert (claude.requests, conversation.summaries.count(), conversation.memory.count()) == ([], 0, 0)


class TestChoosing:
    def test_the_newest_conversations_with_a_reply_are_taken(self):
        _, newer, _ = saved_chat("a", "b"), saved_chat("c", "d"), saved_chat("unanswered")
        assert [each.conversation for each in new_run(limit=1).replays.all()] == [newer]

    def test_a_run_over_nothing_is_refused(self):
        with pytest.raises(Refused, match="No conversation"):
            new_run()

    def test_full_history_and_the_default_lead_and_nothing_comes_twice(self):
        swept = candidates.sweep(["full", "auto", "last_turns"], [4000, 12_000], [1])
        assert [each.name for each in candidates.for_run(swept)] == [
            "full history",
            "Standard (auto at 12,000 tokens)",
            "auto at 4,000 tokens",
            "last_turns at 1 turn",
        ]

    def test_a_policy_that_is_edited_later_does_not_change_the_run(self):
        order_chat()
        run = new_run()
        Policy.objects.update(strategy="last_turns", max_turns=1)
        runs.finish(run)
        report = Report.of(run)
        assert ([row.missed for row in report.rows], report.default) == ([0, 0], None)

    def test_making_a_default_adds_a_policy_once_and_overwrites_none(self):
        saved_chat("a", "b")
        Policy.objects.create(name="last_turns at 10 turns", strategy="full")
        _, standard, window = new_run("last_turns").candidates.all()
        for candidate in (window, standard, window):
            candidates.make_default(candidate)
        assert sorted(Policy.objects.values_list("name", "strategy", "is_default")) == [
            ("Standard", "auto", False),
            ("last_turns at 10 turns", "full", False),
            ("last_turns at 10 turns (2)", "last_turns", True),
        ]


class TestReport:
    def test_it_adds_up_what_each_conversation_gives_alone(self):
        chats = [order_chat(30), order_chat(5)]
        run = new_run("last_turns")
        runs.finish(run)
        [row] = [row for row in Report.of(run).rows if row.policy.strategy == "last_turns"]
        alone = [runs.replay_now(chat, [row.policy.settings()])[1][0] for chat in chats]
        assert row.cost_nanos == sum(each.cost_nanos for each in alone)
        assert row.input_tokens == sum(each.input_tokens for each in alone)
        assert row.peak_tokens == max(each.peak_tokens for each in alone)
        assert (row.facts_kept, row.with_misses) == (0.5, 1)

    def test_the_real_bill_stands_beside_the_same_calls_simulated(self):
        recorded, _ = forgetful_chat(12), order_chat(5)
        run = new_run()
        runs.finish(run)
        report = Report.of(run)
        traffic = report.traffic
        assert (traffic.calls, traffic.billed_calls, traffic.forgot) == (17, 12, 1)
        assert traffic.billed_nanos == 12 * (1000 * 3000 + 200 * 15_000)
        [alone] = runs.replay_now(recorded, [report.full.policy.settings()])[1]
        assert report.full.billed_calls_nanos == alone.cost_nanos < report.full.cost_nanos
        assert alone.output_tokens == 12 * 200

    def test_short_and_long_conversations_get_their_own_advice(self):
        for turns in (5, 9, 300):
            order_chat(turns)
        run = runs.create(Conversation.objects.all(), candidates.sweep(["hybrid"], [3000]))
        runs.finish(run)
        groups = lengths.by_length(run, 98)
        assert [
            (each.label, each.report.traffic.conversations, each.advised.candidate.name) for each in groups
        ] == [
            ("1 to 9 calls", 2, "full history"),
            ("300 calls or more", 1, "hybrid at 3,000 tokens"),
        ]
        assert sum(each.report.full.cost_nanos for each in groups) == Report.of(run).full.cost_nanos
