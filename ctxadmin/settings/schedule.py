"""Where the background work is defined, its timings, and what runs periodically."""

from datetime import UTC, datetime

from ctxadmin.settings import environment as env

LEASE_SECONDS = env.seconds("CTXADMIN_LEASE_SECONDS", 30)
SWEEP_SECONDS = env.seconds("CTXADMIN_SWEEP_SECONDS", 10)
RETRY_SECONDS = env.seconds("CTXADMIN_RETRY_SECONDS", 10)

CELERY_IMPORTS = [
    "ctxkit.tasks",
    "costs.tasks",
    "conversations.analysis.tasks",
    "conversations.bots.old_format",
    "conversations.bots.refiling",
    "conversations.arrivals.tasks",
    "conversations.calibration",
    "conversations.recording.tasks",
    "conversations.embeddings.vectors",
    "conversations.transfer.tasks",
    "conversations.summaries.tasks",
    "conversations.lab.tasks",
    "conversations.review.questions",
    "ctxadmin.tasks",
]

_EVERY_SECONDS = {
    "ctxkit.tasks.sweep": SWEEP_SECONDS,
    "costs.tasks.deliver_alerts": SWEEP_SECONDS,
    "costs.tasks.post_alerts": SWEEP_SECONDS,
    "costs.tasks.settle_totals": SWEEP_SECONDS,
    "conversations.analysis.tasks.analyse_calls": 3 * SWEEP_SECONDS,
    "conversations.analysis.tasks.flag_conversations": SWEEP_SECONDS,
    "conversations.recording.tasks.attach_waiting_scores": SWEEP_SECONDS,
    "conversations.analysis.tasks.check_for_due_profiles": SWEEP_SECONDS,
    "conversations.recording.tasks.delete_expired_spans": 300,
    "costs.tasks.check_silence": 60,
    "costs.tasks.read_invoice": 6 * 3600,
    "costs.tasks.queue_daily_digest": 600,
    "conversations.ingest.tasks.sync_database": 60,
    "conversations.ingest.tasks.discard_leftovers": 3600,
    "conversations.summaries.tasks.follow_policies": 60,
    "conversations.calibration.calibrate_tokens": 3600,
    "conversations.arrivals.tasks.prune_arrivals": 3600,
    "ctxadmin.tasks.check_anomalies": 30 * SWEEP_SECONDS,
    "ctxadmin.tasks.apply_retention": 3600,
    "ctxadmin.tasks.expire_gateway_rows": 3600,
    "ctxadmin.tasks.tick": min(SWEEP_SECONDS, 10),
}
# Beat keeps no file that a crash could damage. Instead, everything is due when it starts.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
_LONG_AGO = datetime.fromtimestamp(0, UTC)
# A tick that nobody took is dropped, so that ticks don't pile up while the workers are down.
CELERY_BEAT_SCHEDULE = {
    task: {
        "task": task,
        "schedule": seconds,
        "last_run_at": _LONG_AGO,
        "options": {"expires": max(seconds, 10)},
    }
    for task, seconds in _EVERY_SECONDS.items()
}
