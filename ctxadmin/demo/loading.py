"""Adding the sample data, and removing it again."""

from random import Random

from django.db.models import QuerySet, Sum
from django.utils import timezone

from conversations.context import STRATEGIES
from conversations.deletion import delete_conversations
from conversations.formats.feedback import FeedbackIn
from conversations.lab import candidates, runs
from conversations.models import Agent, Conversation, LabRun
from conversations.recording import editing, feedback
from conversations.recording.calls import record_calls
from conversations.summaries import rolling
from conversations.summaries.memory import extraction
from costs import budgets, failures, ledger, totals
from costs.alerts import thresholds
from costs.models import Alert, Budget, Charge, DailyTotal, Refusal, Spender
from ctxadmin.access import audit
from ctxadmin.demo import cache_break, chats, trial
from ctxadmin.demo.calls import calls_of
from ctxadmin.models import AuditEntry

SEED = 51
# Given as a key, this word has the gateway answer from the stand-in, under this app.
GATEWAY_KEY, GATEWAY_APP = "sample", "sample-bot"
GATEWAY_USER_PREFIX = "sample-"
LOADED = {"actor": "command", "action": AuditEntry.Action.CHANGED, "detail": "ctxadmin load_demo"}
CENT = 10_000_000
DOLLAR = 100 * CENT
LAB_BUDGETS = [1500, 3000]
LAB_LEAST_MESSAGES = 30
# Who gets a budget, and how much of it their spend today comes to.
BUDGET_SHARES = {chats.HEAVY_USER: 1.4, chats.FORGOT_EXAMPLE_USER: 0.85}


def samples() -> QuerySet[Conversation]:
    return Conversation.objects.filter(is_sample=True)


def is_present() -> bool:
    """Whether there is sample data. It is one query, since every page asks."""
    spend = DailyTotal.objects.filter(is_sample=True).values("is_sample")
    return samples().values("is_sample").union(spend, all=True).exists()


def was_loaded() -> bool:
    return AuditEntry.objects.filter(**LOADED).exists()


def load() -> int:
    """Replace the sample data, and return the number of conversations.

    One transaction would hold up the bots' writes for all this time. A load that stops halfway leaves some
    of the samples, which the next load replaces.
    """
    remove()
    random = Random(SEED)
    for chat in chats.sample_chats(random):
        recorded = record_calls(list(calls_of(chat, random)), is_sample=True)
        conversation = recorded[0].conversation
        assert conversation
        conversation.title = chat.title
        editing.relabel(conversation, ["title"])
        if chat.complaint:
            score = FeedbackIn(score=0, name="thumbs", comment=chat.complaint, response_id="")
            feedback.add(conversation, score)
    trial.load(GATEWAY_APP, random)
    cache_break.load(random)
    _add_budgets()
    meeting = samples().get(session_id=chats.PLANNING)
    for probe in chats.script("planning")["probes"]:
        meeting.probes.create(question=probe["question"], keywords=", ".join(probe["keywords"]))
    for conversation in samples().filter(session_id__in=[chats.PLANNING, f"{chats.FORGOT_EXAMPLE}-zh"]):
        rolling.request(conversation)
    extraction.extract.enqueue(samples().get(session_id=chats.FORGOT_EXAMPLE).pk)
    shop = samples().filter(app__startswith="shop-support", message_count__gte=LAB_LEAST_MESSAGES)
    selection = f"Sample shop chats of {LAB_LEAST_MESSAGES} messages or more"
    runs.finish(runs.create(shop, candidates.sweep(STRATEGIES, LAB_BUDGETS), selection=selection))
    audit.record(**LOADED)  # type: ignore[arg-type]
    return samples().count()


def remove() -> None:
    delete_conversations(samples())
    ledger.remove(Charge.objects.filter(is_sample=True))
    failures.remove_samples()
    trial.remove(GATEWAY_APP)
    Refusal.objects.filter(app=GATEWAY_APP, user_id__startswith=GATEWAY_USER_PREFIX).delete()
    with ledger.locked():
        for model in (LabRun, Alert, Budget):
            model.objects.filter(is_sample=True).delete()
        Agent.objects.filter(
            is_sample=True, exchanges=None
        ).delete()  # A real bot may have come to share one.
    totals.merge_shards()


def _add_budgets() -> None:
    today = budgets.users_spend().filter(day=timezone.localdate())
    for user_id, share in BUDGET_SHARES.items():
        spent = today.filter(user_id=user_id).aggregate(spent=Sum("cost_nanos", default=0))["spent"]
        limit = max(round(spent / share / CENT), 1) * CENT
        Budget.objects.get_or_create(user_id=user_id, defaults={"daily_nanos": limit, "is_sample": True})
    thresholds.check_users(BUDGET_SHARES)
    tenant = Spender.tag("tenant", chats.TENANTS[0])
    limit = (1 + budgets.status_of(tenant).month.spent * 2 // DOLLAR) * DOLLAR
    Budget.objects.get_or_create(
        scope=Budget.Scope.TAG, **tenant._asdict(), defaults={"monthly_nanos": limit, "is_sample": True}
    )
