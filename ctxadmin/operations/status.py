"""What the status page shows: the state of the workers, the schedule and mail."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connection
from django.db.models import Q

from costs.models import Alert, Delivery
from ctxadmin import __version__
from ctxadmin.models import Heartbeat
from ctxadmin.models.heartbeat import SCHEDULE
from ctxkit import jobs

SERVICES = {
    jobs.QUICK: ("Alert worker", "no alert is sent", "worker"),
    jobs.SLOW: ("Job worker", "summaries, imports and lab runs wait", "worker"),
    SCHEDULE: ("Schedule", "nothing is retried, synced or expired", "beat"),
}


@dataclass(frozen=True)
class Service:
    label: str
    consequence: str
    role: str
    heartbeats: list[Heartbeat]

    @property
    def alive(self) -> int:
        return sum(heartbeat.is_alive for heartbeat in self.heartbeats)

    @property
    def seen_at(self) -> datetime | None:
        return max((heartbeat.seen_at for heartbeat in self.heartbeats), default=None)


@dataclass(frozen=True)
class Mail:
    destination: str
    waiting: int
    refused: int
    last_tried: Delivery | None

    @property
    def is_failing(self) -> bool:
        return bool(self.last_tried and self.last_tried.error)


def services() -> list[Service]:
    heartbeats = list(Heartbeat.objects.order_by("name"))
    return [
        Service(*words, heartbeats=[each for each in heartbeats if each.service == service])
        for service, words in SERVICES.items()
    ]


def mail() -> Mail:
    destinations = {
        "smtp": f"SMTP at {settings.EMAIL_HOST}:{settings.EMAIL_PORT}",
        "filebased": f"Files in {settings.EMAIL_FILE_PATH}",
    }
    backend = settings.EMAIL_BACKEND.split(".")[-2]
    mails = Delivery.objects.filter(channel=Delivery.Channel.EMAIL)
    unmailed = Q(deliveries=None) | Q(deliveries__in=mails.exclude(state=Delivery.State.SENT))
    return Mail(
        destination=destinations.get(backend, backend),
        waiting=Alert.objects.waiting().filter(unmailed).distinct().count(),
        refused=Alert.objects.failed().filter(unmailed).distinct().count(),
        last_tried=mails.exclude(tried_at=None).order_by("tried_at", "error").last(),
    )


def installation() -> dict[str, str]:
    """Facts about the installation, with passwords and keys left out."""
    broker = urlsplit(settings.CELERY_BROKER_URL)
    redis = f"Redis at {broker.netloc.rpartition('@')[2]}"
    return {
        "Version": __version__,
        "Address": settings.BASE_URL,
        "Database": f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))}",
        "Queue": "Files in the data folder" if broker.scheme == "filesystem" else redis,
        "Time zone": settings.TIME_ZONE,
        "Claude": "A key is set" if settings.ANTHROPIC_API_KEY else "No key: summaries are extractive",
        "Retention": f"{settings.RETENTION_DAYS:,} days" if settings.RETENTION_DAYS else "Everything is kept",
    }
