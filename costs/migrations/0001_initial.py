from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Charge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="The response id, or a key from its source.", max_length=255, unique=True
                    ),
                ),
                ("user_id", models.CharField(max_length=255)),
                ("app", models.CharField(blank=True, max_length=255)),
                ("model", models.CharField(max_length=255)),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("summary", "Summary"),
                            ("memory", "Memory"),
                            ("probe", "Probe"),
                            ("trial", "Trial"),
                        ],
                        default="chat",
                        max_length=10,
                    ),
                ),
                ("conversation_id", models.UUIDField(blank=True, db_index=True, null=True)),
                ("created_at", models.DateTimeField()),
                ("usage", models.JSONField()),
                (
                    "input_tokens",
                    models.BigIntegerField(
                        default=0, help_text="Neither read from the cache nor written to it."
                    ),
                ),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                (
                    "cost_nanos",
                    models.BigIntegerField(
                        blank=True, help_text="Empty while the model has no price.", null=True
                    ),
                ),
                (
                    "is_partial",
                    models.BooleanField(
                        default=False, help_text="The stream broke off before its final usage."
                    ),
                ),
                ("is_sample", models.BooleanField(default=False)),
            ],
        ),
    ]
