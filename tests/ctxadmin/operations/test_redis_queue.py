import runpy
from contextlib import suppress

import kombu
import pytest
import redis

from ctxadmin.settings import background
from tests.support.redis import Redis


@pytest.mark.services
def test_a_message_that_is_acknowledged_while_redis_is_down_frees_its_place_for_the_next(monkeypatch):
    with Redis() as server:
        monkeypatch.setenv("CELERY_BROKER_URL", server.url)
        options = runpy.run_path(background.__file__)["CELERY_BROKER_TRANSPORT_OPTIONS"]
        connection = kombu.Connection(server.url, transport_options=options)
        queue = connection.SimpleQueue("slow")
        queue.consumer.qos(prefetch_count=1)
        queue.put("Look for work.")
        message = queue.get(timeout=60)
        assert not queue.channel.qos.can_consume()

    with suppress(redis.ConnectionError):
        message.ack()
    assert queue.channel.qos.can_consume()
    connection.collect()
