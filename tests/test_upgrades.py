"""What each version stored opens, whole, in this one."""

import json
import os
from contextlib import closing, nullcontext

import pytest

from tests.fixtures.make import FOLDER
from tests.support.postgres import scratch_database
from tests.support.server import Installation


def as_known_then(now, then):
    """A later version may add fields."""
    if isinstance(then, dict):
        return {name: as_known_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [as_known_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.services
@pytest.mark.parametrize("version", ["0.1.0"])
def test_a_database_of_that_version_migrates_and_gives_the_same_answers(version, tmp_path):
    answers = json.loads((FOLDER / f"{version}.json").read_text())
    database = scratch_database() if os.environ.get("DATABASE_URL") else nullcontext("")
    with database as url, closing(Installation(tmp_path, DATABASE_URL=url)) as site:
        site.run("restore", FOLDER / f"{version}.backup")
        site.serve("--role", "web")
        for path, then in answers.items():
            assert as_known_then(site.api.get(path).json(), then) == then, path
        with closing(site.sign_in()) as pages:
            assert "sample-顾客" in pages.get("/costs/alerts/").text
            assert "Advice" in pages.get("/lab/", follow_redirects=True).text
