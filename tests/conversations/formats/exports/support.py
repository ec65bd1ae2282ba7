"""Sample exports. Real programs wrote those in `tests/fixtures/exports`, against a stand-in for Claude."""

import csv
import io
import json
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from conversations.formats import files
from conversations.formats.files import Found, Options, Problem
from conversations.models import Upload
from conversations.recording import journal
from conversations.transfer.importing import Tally, import_file
from costs.models import Charge

FIXTURES = Path(__file__).parents[3] / "fixtures"
SONNET = "claude-sonnet-4-6"
USAGE = {
    "input_tokens": 100,
    "output_tokens": 50,
    "cache_read_input_tokens": 2000,
    "cache_creation_input_tokens": 400,
}
ONE_CALL = Decimal("0.00315")  # What that usage costs.


class Read(NamedTuple):
    records: list
    problems: list
    warnings: list


def fixture(name):
    return (FIXTURES / "exports" / name).read_bytes()


def as_bytes(content):
    if isinstance(content, list | dict):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content


def as_csv(records):
    text = io.StringIO()
    table = csv.DictWriter(text, list({name: None for record in records for name in record}))
    table.writeheader()
    for record in records:
        table.writerow({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in record.items()})
    return text.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, as_bytes(content))
    return file.getvalue()


def read(content, name="export", **options):
    warnings = []
    items = list(files.read(io.BytesIO(as_bytes(content)), name, Options(**options), warnings.extend))
    records = [item.fields for item in items if isinstance(item, Found)]
    return Read(records, [str(item) for item in items if isinstance(item, Problem)], warnings)


def load(content, *, refused=0, **options):
    """Import under a name that says nothing. Returns the report: its problems, and then its notes."""
    tally, file = Tally(), io.BytesIO(as_bytes(content))
    with journal.importing(Upload.objects.create(name="export", size=0).pk):
        problems = list(import_file(file, "export", Options(**options), tally, int))
    assert len(problems) == refused, problems
    return "\n".join([*map(str, problems), *tally.notes])


def spend():
    return Charge.objects.count(), sum(Decimal(each.cost_nanos or 0) for each in Charge.objects.all()) / 10**9


def labels():
    return {(each.user_id, each.app, *sorted(each.tags.items())) for each in Charge.objects.all()}


def said(record):
    return [(message["role"], message["content"]) for message in record["messages"]]
