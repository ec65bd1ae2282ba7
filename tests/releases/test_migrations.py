import json

import pytest

from tests.fixtures.releases import RELEASES, migration_digests
from tests.support.server import ROOT


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_no_released_migration_is_changed_renamed_or_removed(release):
    released, now = json.loads(release.read("migrations.json")), migration_digests(ROOT)
    assert released
    assert [path for path, digest in released.items() if now.get(path) != digest] == [], "Add a migration."
