import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "scope",
                    models.CharField(
                        choices=[("full", "Full"), ("record", "Record only")], default="full", max_length=10
                    ),
                ),
                ("hint", models.CharField(editable=False, help_text="How the key begins.", max_length=12)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "API key",
            },
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, unique=True)),
                (
                    "duty",
                    models.CharField(help_text="The queue that it serves, or “schedule”.", max_length=20),
                ),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "actor",
                    models.CharField(
                        help_text="An operator, an API key, a command or the schedule.", max_length=255
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("read", "Read"),
                            ("listed", "Listed"),
                            ("changed", "Changed"),
                            ("exported", "Exported"),
                            ("deleted", "Deleted"),
                            ("erased", "Erased"),
                        ],
                        max_length=10,
                    ),
                ),
                ("detail", models.CharField(help_text="The page, route or command.", max_length=255)),
                ("user_id", models.CharField(blank=True, help_text="Whose data it was.", max_length=255)),
                ("conversation_id", models.UUIDField(blank=True, null=True)),
            ],
            options={
                "verbose_name_plural": "audit entries",
                "permissions": [("erase_user", "Can erase a user's data")],
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["user_id", "id"], name="audit_of_user"),
                    models.Index(fields=["actor", "id"], name="audit_by_actor"),
                    models.Index(fields=["conversation_id", "created_at"], name="audit_of_conversation"),
                ],
            },
        ),
    ]
