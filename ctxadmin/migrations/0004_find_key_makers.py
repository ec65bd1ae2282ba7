from datetime import timedelta
from typing import Any

from django.db import migrations

KEY_FORMS = ["POST /keys/new/", "POST /connect/"]


def find_makers(apps: Any, schema_editor: Any) -> None:
    """The audit log gets its entry for the form just after the key is made."""
    entries = apps.get_model("ctxadmin", "AuditEntry").objects.filter(detail__in=KEY_FORMS)
    posts = list(entries.values_list("created_at", "actor"))
    for key in apps.get_model("ctxadmin", "ApiKey").objects.all():
        actors = {actor for at, actor in posts if timedelta() <= at - key.created_at < timedelta(seconds=2)}
        if len(actors) == 1:
            [key.created_by_name] = actors
            key.created_by = apps.get_model("auth", "User").objects.filter(username__in=actors).first()
            key.save(update_fields=["created_by", "created_by_name"])


class Migration(migrations.Migration):
    dependencies = [("ctxadmin", "0003_key_maker")]

    operations = [migrations.RunPython(find_makers, migrations.RunPython.noop)]
