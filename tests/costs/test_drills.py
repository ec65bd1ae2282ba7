import pytest

from tests.costs.drills import DRILLS, mailing_site, mails_about
from tests.support.waiting import wait_until


@pytest.mark.services
def test_each_alert_arrives_once_through_an_outage_a_lost_message_and_a_killed_worker(tmp_path):
    with mailing_site(tmp_path) as (site, mailbox):
        for drill in DRILLS:
            drill(site, mailbox)
            wait_until(lambda drill=drill: mails_about(mailbox, drill), 180, drill.__name__)
    assert [len(mails_about(mailbox, drill)) for drill in DRILLS] == [1] * len(DRILLS)
