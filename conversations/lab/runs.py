"""Starting, replaying and cancelling a run. Its conversations are replayed in batches, a job for each."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import zip_longest

from django.db import transaction
from django.db.models import QuerySet

from conversations.context import Settings
from conversations.lab import candidates, recorded
from conversations.lab.replay import Actuals, Outcome, Replay
from conversations.models import REPLAY_JOB, Conversation, LabCandidate, LabReplay, LabResult, LabRun, Policy
from conversations.sources import source_of
from ctxkit import jobs
from ctxkit.errors import Refused
from ctxkit.models import Job

DEFAULT_LIMIT = 200
MAX_CANDIDATES = 64
MAX_CANDIDATES_NOW = 40
MAX_WORK_NOW = 200_000  # Messages times candidates, while a caller waits.
BATCH_SIZE = 10
# Only this many of a run's jobs are queued at a time, so a live bot's summary never waits for the whole run.
LANES = 8


def replayable(conversations: QuerySet[Conversation]) -> QuerySet[Conversation]:
    """Sample data is replayed only where the selection has nothing else."""
    answered = conversations.filter(message_count__gt=1)
    real = answered.filter(is_sample=False)
    return real if real.exists() else answered


@transaction.atomic
def create(
    conversations: QuerySet[Conversation],
    policies: Iterable[Policy],
    *,
    server_edits: Iterable[LabCandidate] = (),
    limit: int = DEFAULT_LIMIT,
    selection: str = "All conversations",
    author: str = "",
) -> LabRun:
    """A run over the newest `limit` conversations, with nothing replayed: `queue` or `finish` it."""
    newest = replayable(conversations).order_by("-last_updated", "-id")
    chosen = list(newest.values_list("pk", "is_sample")[:limit])
    if not chosen:
        raise Refused("No conversation with a reply matches these filters.")
    compared = [*candidates.for_run(policies), *server_edits]
    if len(compared) > MAX_CANDIDATES:
        raise Refused(f"That makes {len(compared)} candidates; the limit is {MAX_CANDIDATES}.")
    run = LabRun.objects.create(selection=selection, author=author, is_sample=all(flag for _, flag in chosen))
    for candidate in compared:
        candidate.run = run
    LabCandidate.objects.bulk_create(compared)
    LabReplay.objects.bulk_create(
        LabReplay(run=run, conversation_id=pk, batch=index // BATCH_SIZE)
        for index, (pk, _) in enumerate(chosen)
    )
    return run


@transaction.atomic
def queue(run: LabRun) -> None:
    """Hand what is left of the run to the workers."""
    LabRun.objects.filter(pk=run.pk).update(is_cancelled=False)
    for lane in range(LANES):
        _queue_next(run.pk, lane)


@transaction.atomic
def cancel(run: LabRun) -> None:
    LabRun.objects.filter(pk=run.pk).update(is_cancelled=True)
    for job in run.jobs.filter(state__in=Job.ACTIVE):
        job.cancel()


def finish(run: LabRun) -> None:
    """Replay what is left of the run in this process."""
    for replay in pending(run.pk):
        complete(replay)


def pending(run_pk: int) -> QuerySet[LabReplay]:
    replays = LabReplay.objects.filter(run=run_pk, run__is_cancelled=False, is_done=False)
    return replays.select_related("conversation").order_by("pk")


@jobs.work(REPLAY_JOB)
def replay_batch(job: Job) -> None:
    run_pk, batch = map(int, job.subject.split(":"))
    replays = pending(run_pk).filter(batch=batch)
    for done, replay in enumerate(replays):
        job.report(done, len(replays))
        complete(replay)
    _queue_next(run_pk, batch % LANES)


def _queue_next(run_pk: int, lane: int) -> None:
    batches = pending(run_pk).order_by("batch").values_list("batch", flat=True).distinct()
    if in_lane := [batch for batch in batches if batch % LANES == lane]:
        replay_batch.enqueue(f"{run_pk}:{in_lane[0]}")


def complete(row: LabReplay) -> None:
    """Replay one conversation under each of its run's candidates, and keep the results."""
    compared = list(LabCandidate.objects.filter(run=row.run_id))
    calls = recorded.calls_of(row.conversation)
    with source_of(row.conversation) as source:
        replay = Replay(source, calls)
        outcomes = [replay.under(each.policy, server_edit=each.server_edit) for each in compared]
    with transaction.atomic():
        # No row changes if another worker got here first, or if the conversation has been erased meanwhile.
        if LabReplay.objects.filter(pk=row.pk, is_done=False).update(
            is_done=True, **asdict(replay.actuals())
        ):
            LabResult.objects.bulk_create(_results(row, compared, outcomes))


def replay_now(
    conversation: Conversation, tried: Sequence[Settings], server_edits: Sequence[str] = ()
) -> tuple[Actuals, list[Outcome]]:
    """Replay one conversation outside any run, summarising as its policy does. The two lists go together."""
    if (work := conversation.message_count * len(tried)) > MAX_WORK_NOW:
        raise Refused(
            f"Messages times candidates is {work:,}; the limit is {MAX_WORK_NOW:,}. "
            "Send fewer candidates, or start a run in the lab."
        )
    policy, calls = conversation.effective_policy, recorded.calls_of(conversation)
    with source_of(conversation) as source:
        replay = Replay(source, calls)
        return replay.actuals(), [
            replay.under(policy, each, edit or "") for each, edit in zip_longest(tried, server_edits)
        ]


def _results(
    row: LabReplay, compared: Sequence[LabCandidate], outcomes: Sequence[Outcome]
) -> list[LabResult]:
    return [
        LabResult(replay=row, candidate=candidate, missed=len(outcome.misses), **asdict(outcome))
        for candidate, outcome in zip(compared, outcomes, strict=True)
    ]
