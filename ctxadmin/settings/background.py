"""Celery. Pending work is in the database; a broker message only tells a worker to look."""

from ctxadmin.settings import environment as env
from ctxadmin.settings.product import DATA_DIR

_FILES = "filesystem://localhost"  # The host is unused, but kombu warns without one.
CELERY_BROKER_URL = env.url("CELERY_BROKER_URL", "redis", "rediss") or _FILES
BROKER_IS_EMBEDDED = CELERY_BROKER_URL == _FILES
if BROKER_IS_EMBEDDED:
    _queue = DATA_DIR / "queue"
    _queue.mkdir(exist_ok=True)
    CELERY_BROKER_TRANSPORT = "ctxadmin.operations.file_queue:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(_queue),
        "data_folder_out": str(_queue),
        "control_folder": str(DATA_DIR / "queue-control"),
        "polling_interval": 0.25,
    }
else:
    # A message is not retried, since a sweep follows, and no wait on Redis is without a deadline.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5}
    # An acknowledgement that fails on its way to Redis takes up a prefetch slot for good. With every slot
    # taken, a worker never reads from Redis again. Without emulation, acknowledgements stay in the worker.
    CELERY_BROKER_TRANSPORT_OPTIONS["ack_emulation"] = False

CELERY_TASK_DEFAULT_QUEUE = "quick"
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# A worker that is busy when Redis restarts can reconnect, look alive, and never take a message again.
# So it finishes its jobs and exits instead, and `serve` starts another, which waits for the broker.
CELERY_BROKER_CONNECTION_RETRY = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
