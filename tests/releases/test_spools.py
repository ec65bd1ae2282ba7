"""A call that waited in a release's spool is recorded by today's code."""

import io
import tarfile

import pytest
from django.core.management import call_command

from tests.fixtures.releases import RELEASES


@pytest.mark.parametrize("release", [each for each in RELEASES if str(each) != "0.1.0"], ids=str)
def test_its_waiting_call_is_recorded(release, api, settings, tmp_path):
    settings.GATEWAY_DIR = tmp_path / "gateway"
    with tarfile.open(release.folder / "spool.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(tmp_path)

    call_command("spool", "--record", stdout=io.StringIO())

    [chat] = api.get("/conversations", {"q": "parcel 55120", "tag": "tenant:acme"}).json()["items"]
    assert (chat["user_id"], chat["message_count"], chat["cost_usd"]) == ("sample-spooled", 2, "0.006")
