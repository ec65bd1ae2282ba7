import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models

COPIED = ["state", "attempts", "due_at", "in_digest", "tried_at", "sent_at", "error"]


def copy_finished_deliveries(apps: Apps, schema_editor: object) -> None:
    """An alert that is still waiting gets its deliveries from a worker, as a new one does."""
    Alert, Delivery = apps.get_model("costs", "Alert"), apps.get_model("costs", "Delivery")
    finished = Alert.objects.filter(state__in=["sent", "failed"]).values("pk", "recipients", *COPIED)
    deliveries = [
        Delivery(alert_id=alert["pk"], address=address, **{name: alert[name] for name in COPIED})
        for alert in finished.order_by("pk")
        for address in sorted(set(alert["recipients"] or settings.ALERT_EMAILS))
    ]
    Delivery.objects.bulk_create(deliveries, batch_size=500)


def release_leases(apps: Apps, schema_editor: object) -> None:
    apps.get_model("costs", "Alert").objects.filter(state="sending").update(state="pending")


class Migration(migrations.Migration):
    dependencies = [
        ("costs", "0003_one_alert_for_each_limit"),
    ]

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        help_text="When a worker may take it. While one has it, when the lease ends.",
                    ),
                ),
                ("channel", models.CharField(choices=[("email", "E-mail")], default="email", max_length=10)),
                ("address", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Waiting"),
                            ("sending", "Sending"),
                            ("sent", "Sent"),
                            ("failed", "Refused"),
                            ("unconfirmed", "Unconfirmed"),
                        ],
                        default="pending",
                        max_length=12,
                    ),
                ),
                ("in_digest", models.BooleanField(default=False)),
                ("tried_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                (
                    "unconfirmed_copies",
                    models.PositiveSmallIntegerField(
                        default=0, help_text="Sent in full, with no answer from the server."
                    ),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "alert",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="costs.alert",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.RunPython(copy_finished_deliveries, migrations.RunPython.noop),
        migrations.RemoveIndex(
            model_name="alert",
            name="alert_next",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="attempts",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="due_at",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="in_digest",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="sent_at",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="tried_at",
        ),
        migrations.AlterField(
            model_name="alert",
            name="state",
            field=models.CharField(
                choices=[
                    ("pending", "Waiting"),
                    ("sent", "Sent"),
                    ("partial", "Partly sent"),
                    ("unconfirmed", "Unconfirmed"),
                    ("failed", "Refused"),
                    ("unsent", "Not mailed"),
                ],
                default="pending",
                help_text="Sums up its deliveries.",
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["state"], name="alert_state"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["state", "due_at"], name="delivery_next"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                fields=("alert", "channel", "address"), name="one_delivery_an_address"
            ),
        ),
        migrations.RunPython(release_leases, migrations.RunPython.noop),
    ]
