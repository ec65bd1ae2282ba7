"""Where the background work is defined, and what runs by the clock."""

from datetime import UTC, datetime

CELERY_IMPORTS = [
    "ctxkit.tasks",
    "costs.tasks",
    "conversations.calibration",
    "conversations.embeddings.vectors",
    "conversations.transfer.tasks",
    "conversations.summaries.tasks",
    "conversations.lab.tasks",
    "ctxadmin.tasks",
]

_EVERY_SECONDS = {
    "ctxkit.tasks.sweep": 10,
    "costs.tasks.deliver_alerts": 10,
    "costs.tasks.check_silence": 60,
    "costs.tasks.queue_daily_digest": 600,
    "conversations.transfer.tasks.sync_database": 60,
    "conversations.transfer.tasks.discard_leftovers": 3600,
    "conversations.summaries.tasks.follow_policies": 60,
    "conversations.calibration.calibrate_tokens": 3600,
    "ctxadmin.tasks.apply_retention": 3600,
    "ctxadmin.tasks.tick": 10,
}
# Beat keeps no file that a crash could damage. Instead, everything is due when it starts.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
_LONG_AGO = datetime.fromtimestamp(0, UTC)
# A tick that nobody took is dropped, so that ticks don't pile up while the workers are down.
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "last_run_at": _LONG_AGO, "options": {"expires": seconds}}
    for task, seconds in _EVERY_SECONDS.items()
}
