from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps

from conversations.context.edits import trace_operator_sentences


def find_operator_sentences(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    Summary = apps.get_model("conversations", "Summary")
    summaries = Summary.objects.using(schema_editor.connection.alias)
    edited = summaries.filter(source="operator").values_list("conversation", flat=True).distinct()
    for conversation in list(edited):
        versions = list(summaries.filter(conversation=conversation).order_by("version"))
        trace_operator_sentences(versions)
        summaries.bulk_update(versions, ["operator_sentences"], batch_size=100)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0005_corrections")]

    operations = [migrations.RunPython(find_operator_sentences, migrations.RunPython.noop)]
