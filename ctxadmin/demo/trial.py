"""A sample trial of the cache mode, on the app that the stand-in answers for."""

from collections.abc import Iterator
from datetime import timedelta
from random import Random

from django.utils import timezone

from conversations.formats.records import CallIn, GatewayNote, RequestIn
from conversations.lab.cache import PromptCache
from conversations.models import App, Rollout
from conversations.models.rollout import Mode, Outcome, Treatment
from conversations.modes import rollouts
from conversations.recording.calls import record_calls
from ctxadmin.demo import chats, stand_in
from ctxadmin.demo.calls import calls_of
from ctxadmin.gateway import marking

SHARE, DAYS, SESSIONS = 50, 6, 80


def load(app: str, random: Random) -> None:
    trial = rollouts.change(app, Treatment(Mode.CACHE), SHARE, author="the sample data")
    Rollout.objects.filter(pk=trial.pk).update(started_at=timezone.now() - timedelta(days=DAYS + 1))
    made = chats.catalogue_chats(app, SESSIONS, DAYS, random)
    record_calls([call for chat in made for call in _through(trial, chat, random)], is_sample=True)


def remove(app: str) -> None:
    Rollout.objects.filter(app=app).delete()
    App.objects.filter(name=app).delete()


def _through(trial: Rollout, chat: chats.Chat, random: Random) -> Iterator[CallIn]:
    is_treated, cache = trial.treats(chat.user_id, chat.session_id), PromptCache(chat.bot.model)
    for call in calls_of(chat, random):
        assert call.request
        assert call.created_at
        if is_treated:
            marked = marking.with_markers(call.request.model_dump(), marking.Reusable())
            call.request = RequestIn.model_validate(marked)
        if call.response:
            billed = cache.send(*stand_in.measure(call.request), call.created_at)
            call.response.usage = billed.usage(call.response.usage["output_tokens"])
        outcome = Outcome.MARKED if is_treated else ""
        call.gateway = GatewayNote(outcome=outcome, trial=trial.pk, is_treated=is_treated)
        yield call
