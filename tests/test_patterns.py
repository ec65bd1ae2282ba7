"""Python before 3.11.5, such as Debian 12's, matches (?:...)*+ wrongly. It matches (?>...)*+ correctly."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ("client", "conversations", "costs", "ctxadmin", "ctxkit")
_PART = re.compile(r"\\.|\[(?:\\.|[^]])*]|(?P<opens>\((?:\?>)?)|(?P<closes>\)(?:[*+?]\+)?)")


def repeats_a_plain_group_possessively(line):
    groups = []
    for part in _PART.finditer(line):
        if part["opens"]:
            groups.append(part["opens"])
        elif part["closes"] and groups and groups.pop() == "(" and part["closes"] != ")":
            return True
    return False


def test_a_group_that_is_repeated_possessively_is_atomic():
    assert repeats_a_plain_group_possessively(r"a(?:[()]|(?>b)\))*+")

    found = [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for line in path.read_text().splitlines()
        if repeats_a_plain_group_possessively(line)
    ]

    assert found == []
