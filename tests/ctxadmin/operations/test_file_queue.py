from queue import Empty

import pytest

from ctxadmin import celery_app


def test_a_message_that_is_not_written_yet_is_passed_over(settings):
    with celery_app.connection() as connection, connection.SimpleQueue("early") as queue:
        (settings.DATA_DIR / "queue" / "0_unwritten.early.msg").touch()
        queue.put("whole")
        with pytest.raises(Empty):
            queue.get_nowait()
        assert queue.get_nowait().payload == "whole"
