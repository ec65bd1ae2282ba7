import django.core.validators
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def keep_the_default_policy(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """The default policy is made on first use. An installation in use gets the one that it would have had."""
    database = schema_editor.connection.alias
    policies = apps.get_model("conversations", "Policy").objects.using(database)
    used = (apps.get_model(name) for name in ("conversations.Conversation", settings.AUTH_USER_MODEL))
    if not policies.exists() and any(model.objects.using(database).exists() for model in used):
        policies.create(
            name="Standard", is_default=True, strategy="hybrid", summary_model="claude-haiku-4-5-20251001"
        )


class Migration(migrations.Migration):
    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
        ("conversations", "0014_search_without_marks"),
    ]

    operations = [
        migrations.AddField(
            model_name="policy",
            name="cache_ttl",
            field=models.CharField(
                blank=True,
                choices=[
                    ("5m", "5 minutes"),
                    ("1h", "1 hour"),
                    ("auto", "Whichever the pauses make cheaper"),
                ],
                help_text="Empty: whichever is cheaper for auto, and 5 minutes for the others.",
                max_length=4,
                verbose_name="cache entries last",
            ),
        ),
        migrations.AddField(
            model_name="policy",
            name="max_tokens",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="As max_tokens. Empty: 1,024, or 16,000 from Claude 5 on, to leave room for thinking.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(100000000),
                ],
                verbose_name="reply tokens",
            ),
        ),
        migrations.AddField(
            model_name="policy",
            name="user_memory",
            field=models.BooleanField(
                default=False,
                help_text="Draw on the same user's other conversations in the same app.",
                verbose_name="remember across conversations",
            ),
        ),
        migrations.AlterField(
            model_name="policy",
            name="summary_model",
            field=models.CharField(
                blank=True, help_text="Empty: the one that CTXADMIN_SUMMARY_MODEL names.", max_length=255
            ),
        ),
        migrations.RunPython(keep_the_default_policy, migrations.RunPython.noop),
    ]
