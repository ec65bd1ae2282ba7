"""Search now ignores accents and optional marks, and reads every script's digits. Its entries follow."""

from django.apps.registry import Apps
from django.db import migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from conversations.search.folding import refolded

BATCH = 200  # An entry has up to 300,000 characters.


def refold(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """A batch to a transaction, so that running servers can write in between. It is safe to repeat."""
    entries = apps.get_model("conversations", "SearchEntry").objects.order_by("pk")
    after = 0
    while batch := list(entries.filter(pk__gt=after).values_list("pk", "text")[:BATCH]):
        after = batch[-1][0]
        changed = [(pk, old, new) for pk, old in batch if not old.isascii() and (new := refolded(old)) != old]
        if changed:
            with transaction.atomic():
                for pk, old, new in changed:
                    entries.filter(pk=pk, text=old).update(text=new)
    # How far a long message has been indexed was counted in the old folding.
    apps.get_model("conversations", "UnindexedMessage").objects.update(indexed_characters=0)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("conversations", "0013_recall_index")]
    operations = [migrations.RunPython(refold, migrations.RunPython.noop)]
