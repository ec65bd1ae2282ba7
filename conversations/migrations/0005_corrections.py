import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0004_search_backlog"),
    ]

    operations = [
        migrations.AddField(
            model_name="memoryitem",
            name="earlier_texts",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="Operators' earlier edits, which a summary may have copied.",
            ),
        ),
        migrations.AddField(
            model_name="memoryitem",
            name="edited_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="summary",
            name="is_redacted",
            field=models.BooleanField(
                default=False,
                help_text="A message that it covered was edited or deleted, so the model's text was removed.",
            ),
        ),
        migrations.AddField(
            model_name="summary",
            name="operator_sentences",
            field=models.JSONField(
                blank=True, default=list, help_text="What operators wrote of it, the newest edit's first."
            ),
        ),
        migrations.CreateModel(
            name="FactCorrection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", models.CharField(help_text="As it was said.", max_length=500)),
                (
                    "corrected_value",
                    models.CharField(
                        blank=True,
                        help_text="Empty: it is struck out. The same as the value: restored.",
                        max_length=500,
                    ),
                ),
                (
                    "earlier_values",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Earlier corrections, which a summary may have copied.",
                    ),
                ),
                ("author", models.CharField(blank=True, max_length=255)),
                ("edited_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="fact_corrections",
                        to="conversations.conversation",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("conversation", "value"), name="one_correction_per_value")
                ],
            },
        ),
    ]
