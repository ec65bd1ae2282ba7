from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0019_arrivals_by_gateway"),
    ]

    operations = [
        migrations.AddField(
            model_name="labcandidate",
            name="server_edit",
            field=models.CharField(
                blank=True,
                choices=[("compaction", "API compaction"), ("tool_clearing", "API tool-result clearing")],
                help_text="What the API does to full history once it is over the token budget.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="labreplay",
            name="unreplayed_calls",
            field=models.PositiveIntegerField(
                default=0, help_text="Charged calls of the main thread whose reply is not in the transcript."
            ),
        ),
        migrations.AddField(
            model_name="labreplay",
            name="unseen_tokens",
            field=models.BigIntegerField(default=0, help_text="Billed in prompts, but never recorded."),
        ),
    ]
