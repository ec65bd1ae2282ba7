import hashlib
import json
from typing import Any

from django.db import migrations, models
from django.db.models import F, Value
from django.db.models.functions import Concat

LABELS = ["app", "model", "agent", "purpose", "is_sample"]


def fill_labels(apps: Any, schema_editor: Any) -> None:
    """Name the agent of ctxadmin's own calls, and give each total the digest that `costs.totals` would."""
    for name in ("Charge", "DailySpend", "DailyTotal"):
        own_calls = apps.get_model("costs", name).objects.exclude(purpose="chat")
        own_calls.update(agent=Concat(Value("ctxadmin-"), F("purpose")))
    for name in ("DailySpend", "DailyTotal"):
        rows = apps.get_model("costs", name).objects
        for day, *labels in list(rows.values_list("day", *LABELS).distinct()):
            digest = hashlib.blake2b(json.dumps(labels).encode(), digest_size=8).digest()
            rows.filter(day=day, **dict(zip(LABELS, labels, strict=True))).update(
                labels_digest=int.from_bytes(digest, signed=True)
            )


class Migration(migrations.Migration):
    dependencies = [
        ("costs", "0004_deliveries"),
    ]

    operations = [
        migrations.CreateModel(
            name="PendingCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("period", models.CharField(choices=[("day", "daily"), ("month", "monthly")], max_length=5)),
                ("starts_on", models.DateField()),
                (
                    "all_users",
                    models.BooleanField(
                        default=False, help_text="Every user's own budget is checked as well."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tag_set", models.BigIntegerField()),
                ("key", models.CharField(max_length=255)),
                ("value", models.CharField(blank=True, max_length=255)),
            ],
        ),
        migrations.CreateModel(
            name="TaggedSpend",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "input_tokens",
                    models.BigIntegerField(
                        default=0, help_text="Neither read from the cache nor written to it."
                    ),
                ),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("input_nanos", models.BigIntegerField(default=0)),
                ("output_nanos", models.BigIntegerField(default=0)),
                ("cache_read_nanos", models.BigIntegerField(default=0)),
                ("cache_write_nanos", models.BigIntegerField(default=0)),
                ("search_nanos", models.BigIntegerField(default=0)),
                (
                    "saved_nanos",
                    models.BigIntegerField(
                        default=0, help_text="By caching. Below zero while writes go unread."
                    ),
                ),
                ("day", models.DateField()),
                ("calls", models.BigIntegerField(default=0)),
                ("unpriced_calls", models.BigIntegerField(default=0)),
                ("cost_nanos", models.BigIntegerField(default=0)),
                ("app", models.CharField(blank=True, max_length=255)),
                ("model", models.CharField(max_length=255)),
                ("agent", models.CharField(default="main", max_length=255)),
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
                        max_length=10,
                    ),
                ),
                ("is_sample", models.BooleanField(default=False)),
                ("labels_digest", models.BigIntegerField(default=0, editable=False)),
                ("tag_set", models.BigIntegerField()),
                ("user_id", models.CharField(max_length=255)),
            ],
            options={
                "verbose_name_plural": "tagged spend",
            },
        ),
        migrations.CreateModel(
            name="TagTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "input_tokens",
                    models.BigIntegerField(
                        default=0, help_text="Neither read from the cache nor written to it."
                    ),
                ),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("input_nanos", models.BigIntegerField(default=0)),
                ("output_nanos", models.BigIntegerField(default=0)),
                ("cache_read_nanos", models.BigIntegerField(default=0)),
                ("cache_write_nanos", models.BigIntegerField(default=0)),
                ("search_nanos", models.BigIntegerField(default=0)),
                (
                    "saved_nanos",
                    models.BigIntegerField(
                        default=0, help_text="By caching. Below zero while writes go unread."
                    ),
                ),
                ("day", models.DateField()),
                ("calls", models.BigIntegerField(default=0)),
                ("unpriced_calls", models.BigIntegerField(default=0)),
                ("cost_nanos", models.BigIntegerField(default=0)),
                ("app", models.CharField(blank=True, max_length=255)),
                ("model", models.CharField(max_length=255)),
                ("agent", models.CharField(default="main", max_length=255)),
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
                        max_length=10,
                    ),
                ),
                ("is_sample", models.BooleanField(default=False)),
                ("labels_digest", models.BigIntegerField(default=0, editable=False)),
                ("shard", models.SmallIntegerField(default=0)),
                ("key", models.CharField(max_length=255)),
                ("value", models.CharField(blank=True, max_length=255)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="dailyspend",
            name="one_daily_spend",
        ),
        migrations.RemoveConstraint(
            model_name="dailytotal",
            name="one_daily_total",
        ),
        migrations.AddField(
            model_name="charge",
            name="tag_set",
            field=models.BigIntegerField(
                editable=False, help_text="A digest of the user and the tags. Empty: no tags.", null=True
            ),
        ),
        migrations.AddField(
            model_name="dailyspend",
            name="agent",
            field=models.CharField(default="main", max_length=255),
        ),
        migrations.AddField(
            model_name="dailyspend",
            name="labels_digest",
            field=models.BigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="dailytotal",
            name="agent",
            field=models.CharField(default="main", max_length=255),
        ),
        migrations.AddField(
            model_name="dailytotal",
            name="labels_digest",
            field=models.BigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="dailytotal",
            name="shard",
            field=models.SmallIntegerField(default=0),
        ),
        migrations.RunPython(fill_labels, migrations.RunPython.noop),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("tag_set__isnull", False)),
                fields=["tag_set", "day"],
                name="charge_tagged",
            ),
        ),
        migrations.AddIndex(
            model_name="dailytotal",
            index=models.Index(
                condition=models.Q(("shard__gt", 0)), fields=["shard"], name="daily_total_unmerged"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyspend",
            constraint=models.UniqueConstraint(
                fields=("user_id", "day", "labels_digest"), name="one_daily_spend"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailytotal",
            constraint=models.UniqueConstraint(
                fields=("day", "labels_digest", "shard"), name="one_daily_total"
            ),
        ),
        migrations.AddIndex(
            model_name="tag",
            index=models.Index(fields=["key", "value", "tag_set"], name="sets_by_tag"),
        ),
        migrations.AddConstraint(
            model_name="tag",
            constraint=models.UniqueConstraint(fields=("tag_set", "key"), name="one_value_a_key"),
        ),
        migrations.AddIndex(
            model_name="taggedspend",
            index=models.Index(fields=["user_id", "day"], name="tagged_spend_of_user"),
        ),
        migrations.AddIndex(
            model_name="taggedspend",
            index=models.Index(fields=["day"], name="tagged_spend_of_day"),
        ),
        migrations.AddConstraint(
            model_name="taggedspend",
            constraint=models.UniqueConstraint(
                fields=("tag_set", "day", "labels_digest"), name="one_tagged_spend"
            ),
        ),
        migrations.AddIndex(
            model_name="tagtotal",
            index=models.Index(fields=["day", "key"], name="tag_total_of_day"),
        ),
        migrations.AddIndex(
            model_name="tagtotal",
            index=models.Index(
                condition=models.Q(("shard__gt", 0)), fields=["shard"], name="tag_total_unmerged"
            ),
        ),
        migrations.AddConstraint(
            model_name="tagtotal",
            constraint=models.UniqueConstraint(
                fields=("key", "value", "day", "labels_digest", "shard"), name="one_tag_total"
            ),
        ),
    ]
