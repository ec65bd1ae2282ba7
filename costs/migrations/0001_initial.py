import django.core.serializers.json
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import costs.fields
import costs.models.budget


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ExcludedApp",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("user", "One user"),
                            ("default", "Every user without a budget of their own"),
                            ("installation", "The whole installation"),
                        ],
                        default="user",
                        max_length=12,
                        verbose_name="applies to",
                    ),
                ),
                (
                    "user_id",
                    models.CharField(
                        blank=True,
                        help_text="Only for one user's budget.",
                        max_length=255,
                        verbose_name="user id",
                    ),
                ),
                (
                    "daily_nanos",
                    costs.fields.NanosField(
                        blank=True, help_text="Dollars. Empty: none.", null=True, verbose_name="Daily limit"
                    ),
                ),
                (
                    "monthly_nanos",
                    costs.fields.NanosField(
                        blank=True, help_text="Dollars. Empty: none.", null=True, verbose_name="Monthly limit"
                    ),
                ),
                ("thresholds", models.JSONField(blank=True, default=costs.models.budget.default_thresholds)),
                ("emails", models.JSONField(blank=True, default=list)),
                (
                    "block",
                    models.BooleanField(
                        default=False,
                        help_text="Otherwise it only warns, and calls stay allowed.",
                        verbose_name="block at the limit",
                    ),
                ),
                ("is_sample", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("user_id", "scope"),
                        name="one_budget_each",
                        violation_error_message="That budget exists already. Edit it instead.",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("scope", "user"), ("user_id", ""), _connector="XOR"),
                        name="budget_names_its_user",
                        violation_error_message="One user's budget needs a user id, and the others take none.",
                    ),
                ],
            },
        ),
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
                (
                    "key",
                    models.CharField(
                        help_text="The response id, or a key from its source.", max_length=255, unique=True
                    ),
                ),
                (
                    "alias",
                    models.CharField(
                        blank=True,
                        help_text="The key that another report of this call may come under.",
                        max_length=255,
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
                ("day", models.DateField(editable=False, help_text="The day whose totals hold it.")),
                ("usage", models.JSONField()),
                (
                    "lines",
                    models.JSONField(
                        default=list, editable=False, encoder=django.core.serializers.json.DjangoJSONEncoder
                    ),
                ),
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
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("alias__gt", "")), fields=["alias"], name="charge_alias"
                    ),
                    models.Index(fields=["day", "created_at"], name="charge_newest"),
                    models.Index(fields=["user_id", "day"], name="charge_of_user"),
                    models.Index(
                        condition=models.Q(("cost_nanos", None)),
                        fields=["model", "day"],
                        name="charge_unpriced",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="DailySpend",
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
                ("user_id", models.CharField(max_length=255)),
            ],
            options={
                "verbose_name_plural": "daily spend",
                "indexes": [
                    models.Index(
                        fields=["day", "user_id", "app", "model", "purpose", "cost_nanos"],
                        name="spend_of_day",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("user_id", "day", "app", "model", "purpose", "is_sample"),
                        name="one_daily_spend",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="DailyTotal",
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
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("day", "app", "model", "purpose", "is_sample"), name="one_daily_total"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        help_text="A name with no date or provider, such as claude-sonnet-4-6, covers all its spellings.",
                        max_length=255,
                    ),
                ),
                ("starts_on", models.DateField(default=django.utils.timezone.localdate)),
                (
                    "ends_on",
                    models.DateField(
                        blank=True, help_text="Its last day. Empty: until a later price.", null=True
                    ),
                ),
                (
                    "input_nanos",
                    costs.fields.NanosField(help_text="Dollars per million tokens.", verbose_name="Input"),
                ),
                (
                    "output_nanos",
                    costs.fields.NanosField(help_text="Dollars per million tokens.", verbose_name="Output"),
                ),
                (
                    "cache_read_nanos",
                    costs.fields.NanosField(
                        blank=True,
                        help_text="Dollars per million tokens. Empty: 0.1 × input.",
                        null=True,
                        verbose_name="Cache read",
                    ),
                ),
                (
                    "cache_write_5m_nanos",
                    costs.fields.NanosField(
                        blank=True,
                        help_text="Dollars per million tokens. Empty: 1.25 × input.",
                        null=True,
                        verbose_name="Cache write, 5 minutes",
                    ),
                ),
                (
                    "cache_write_1h_nanos",
                    costs.fields.NanosField(
                        blank=True,
                        help_text="Dollars per million tokens. Empty: 2 × input.",
                        null=True,
                        verbose_name="Cache write, 1 hour",
                    ),
                ),
                (
                    "web_search_nanos",
                    costs.fields.NanosField(
                        blank=True,
                        help_text="Dollars per thousand searches. Empty: 10.",
                        null=True,
                        verbose_name="Web search",
                    ),
                ),
                (
                    "long_prompt_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Tokens. Empty: length makes no difference.",
                        null=True,
                        verbose_name="long prompts are over",
                    ),
                ),
                (
                    "long_input_percent",
                    models.PositiveIntegerField(
                        default=200,
                        help_text="Of the input and cache rates.",
                        validators=[django.core.validators.MaxValueValidator(1000)],
                        verbose_name="long prompts: input, %",
                    ),
                ),
                (
                    "long_output_percent",
                    models.PositiveIntegerField(
                        default=150,
                        help_text="Of the output rate.",
                        validators=[django.core.validators.MaxValueValidator(1000)],
                        verbose_name="long prompts: output, %",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("model", "starts_on"), name="one_price_a_day")
                ],
            },
        ),
        migrations.CreateModel(
            name="WeeklySpend",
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
                ("user_id", models.CharField(max_length=255)),
            ],
            options={
                "verbose_name_plural": "weekly spend",
                "indexes": [models.Index(fields=["day", "user_id", "cost_nanos"], name="spend_of_week")],
                "constraints": [models.UniqueConstraint(fields=("user_id", "day"), name="one_weekly_spend")],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("user", "User's budget"),
                            ("installation", "Installation's budget"),
                            ("silence", "Silent bot"),
                            ("daily", "Daily digest"),
                            ("test", "Test mail"),
                        ],
                        max_length=12,
                    ),
                ),
                ("user_id", models.CharField(blank=True, db_index=True, max_length=255)),
                (
                    "period",
                    models.CharField(
                        choices=[("day", "daily"), ("month", "monthly")], default="day", max_length=5
                    ),
                ),
                (
                    "starts_on",
                    models.DateField(
                        default=django.utils.timezone.localdate, help_text="The period's first day."
                    ),
                ),
                ("threshold", models.PositiveIntegerField(default=0, help_text="Percent of the limit.")),
                ("spent_nanos", models.BigIntegerField(default=0)),
                ("limit_nanos", models.BigIntegerField(default=0)),
                (
                    "blocks",
                    models.BooleanField(default=False, help_text="The budget blocks calls at its limit."),
                ),
                ("app", models.CharField(blank=True, max_length=255)),
                ("last_call_at", models.DateTimeField(blank=True, null=True)),
                (
                    "details",
                    models.JSONField(
                        blank=True, help_text="The mail's lists, kept from its first try.", null=True
                    ),
                ),
                ("is_sample", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("recipients", models.JSONField(blank=True, default=list)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Waiting"),
                            ("sending", "Sending"),
                            ("sent", "Sent"),
                            ("failed", "Refused"),
                            ("unsent", "Not mailed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        help_text="When a worker may take it. While sending, when its lease ends.",
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("tried_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("resends", models.PositiveIntegerField(default=0)),
                ("in_digest", models.BooleanField(default=False)),
                ("error", models.TextField(blank=True)),
                ("acknowledged_at", models.DateTimeField(blank=True, null=True)),
                ("acknowledged_by", models.CharField(blank=True, max_length=150)),
                (
                    "budget",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to="costs.budget",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["state", "due_at"], name="alert_next")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("budget", "starts_on", "user_id", "period", "threshold", "is_sample"),
                        name="one_alert_a_threshold",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("kind", "silence")),
                        fields=("app", "last_call_at"),
                        name="one_alert_a_silence",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("kind", "daily")), fields=("starts_on",), name="one_digest_a_day"
                    ),
                ],
            },
        ),
    ]
