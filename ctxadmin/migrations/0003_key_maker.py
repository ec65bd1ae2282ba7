import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxadmin", "0002_rename_heartbeat_service"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="apikey",
            name="created_by",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="api_keys",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="apikey",
            name="created_by_name",
            field=models.CharField(
                blank=True,
                editable=False,
                help_text="It outlives the account. Empty if a command made the key, or its maker is unknown.",
                max_length=150,
                verbose_name="made by",
            ),
        ),
    ]
