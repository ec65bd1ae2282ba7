import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import conversations.models.policy
import ctxkit.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("costs", "0001_initial"),
        ("ctxkit", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("user_id", models.CharField(max_length=255)),
                (
                    "session_id",
                    models.CharField(
                        blank=True, help_text="The application's own id.", max_length=255, null=True
                    ),
                ),
                ("app", models.CharField(blank=True, help_text="The bot or environment.", max_length=255)),
                ("title", models.CharField(blank=True, max_length=500)),
                ("system_prompt", models.TextField(blank=True)),
                ("model", models.CharField(default="claude-sonnet-4-6", max_length=255)),
                ("tools", ctxkit.fields.OrderedJSONField(blank=True, default=list)),
                ("metadata", models.JSONField(blank=True, default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_updated", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_archived", models.BooleanField(default=False)),
                (
                    "is_sample",
                    models.BooleanField(
                        default=False, help_text="Demo data. It causes no mail and no paid call."
                    ),
                ),
                (
                    "context_fetched_at",
                    models.DateTimeField(
                        editable=False,
                        help_text="When a bot first fetched its context. Paid work waits for that.",
                        null=True,
                    ),
                ),
                (
                    "fetched_settings",
                    models.JSONField(
                        editable=False,
                        help_text="What the bot last asked for, if that was not the policy's.",
                        null=True,
                    ),
                ),
                (
                    "answering_until",
                    models.DateTimeField(
                        editable=False,
                        help_text="The built-in assistant's lease, which keeps its turns in order.",
                        null=True,
                    ),
                ),
                (
                    "revision",
                    models.PositiveIntegerField(
                        default=0,
                        editable=False,
                        help_text="Raised by any change to stored messages other than appending.",
                    ),
                ),
                ("next_serial", models.PositiveIntegerField(default=0, editable=False)),
                ("message_count", models.PositiveIntegerField(default=0, editable=False)),
                ("token_count", models.PositiveBigIntegerField(default=0, editable=False)),
                (
                    "cost_nanos",
                    models.BigIntegerField(
                        editable=False, help_text="Empty: no priced call is known.", null=True
                    ),
                ),
                ("unpriced_calls", models.PositiveIntegerField(default=0, editable=False)),
                ("failed_calls", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "slowest_ms",
                    models.PositiveIntegerField(
                        default=0, editable=False, help_text="0: no latency is known."
                    ),
                ),
                (
                    "forgot",
                    models.BooleanField(
                        default=False, editable=False, help_text="A dropped fact was missed later."
                    ),
                ),
                ("near_window", models.BooleanField(default=False, editable=False)),
                ("has_secret", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "db_table": "conversations",
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "position",
                    models.PositiveIntegerField(help_text="From 0. This alone orders a conversation."),
                ),
                (
                    "serial",
                    models.PositiveIntegerField(
                        default=0,
                        editable=False,
                        help_text="The order of arrival. Unlike the position, it never changes.",
                    ),
                ),
                (
                    "turn",
                    models.PositiveIntegerField(
                        default=1,
                        help_text="From 1. A turn starts at a user message that is not a tool result.",
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("assistant", "Assistant"), ("system", "System")],
                        max_length=10,
                    ),
                ),
                (
                    "content",
                    models.TextField(blank=True, help_text="The message's text, without attachments."),
                ),
                (
                    "content_blocks",
                    ctxkit.fields.OrderedJSONField(
                        blank=True, help_text="As they arrived. Empty for a string.", null=True
                    ),
                ),
                (
                    "tokens",
                    models.PositiveIntegerField(
                        default=0, help_text="Counted once, before a model's factor."
                    ),
                ),
                ("input_tokens", models.BigIntegerField(blank=True, null=True)),
                ("output_tokens", models.BigIntegerField(blank=True, null=True)),
                ("model_used", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("metadata", models.JSONField(blank=True, default=dict)),
                ("pinned", models.BooleanField(default=False)),
                (
                    "superseded",
                    models.BooleanField(
                        default=False, help_text="A regenerated or edited message replaced it."
                    ),
                ),
                (
                    "digest",
                    models.BigIntegerField(
                        default=0,
                        editable=False,
                        help_text="Of the role and content as they arrived, to know a repeat by.",
                    ),
                ),
                (
                    "after_gap",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="No request has shown what came just before it.",
                    ),
                ),
                (
                    "charge",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="costs.charge",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="conversations.conversation",
                    ),
                ),
            ],
            options={
                "db_table": "messages",
            },
        ),
        migrations.CreateModel(
            name="LabCandidate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("settings", models.JSONField(help_text="The policy's fields.")),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="LabRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("selection", models.TextField(help_text="Which conversations were chosen, in words.")),
                ("author", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_cancelled", models.BooleanField(default=False)),
                ("is_sample", models.BooleanField(default=False, help_text="It replayed only demo data.")),
            ],
        ),
        migrations.CreateModel(
            name="SyncSource",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Host, port, database and schema.", max_length=500, unique=True
                    ),
                ),
                (
                    "read_below",
                    models.BigIntegerField(
                        blank=True,
                        help_text="Rows written by earlier transactions have been read.",
                        null=True,
                    ),
                ),
                (
                    "pass_below",
                    models.BigIntegerField(
                        blank=True,
                        help_text="What the mark becomes when the unfinished pass ends.",
                        null=True,
                    ),
                ),
                (
                    "pass_after",
                    models.UUIDField(blank=True, help_text="The last conversation of that pass.", null=True),
                ),
                (
                    "compared_up_to",
                    models.BigIntegerField(
                        default=0,
                        help_text="The last of our own charges that was checked against the synced rows.",
                    ),
                ),
                ("synced_at", models.DateTimeField(blank=True, null=True)),
                (
                    "problems",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Refused conversations by id. Each pass tries them again.",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TokenFactor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("family", models.CharField(max_length=255, unique=True)),
                ("factor", models.FloatField()),
                ("calls", models.PositiveIntegerField(help_text="How many recorded calls it rests on.")),
                ("learnt_on", models.DateField()),
            ],
        ),
        migrations.CreateModel(
            name="Embedding",
            fields=[
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="embedding",
                        serialize=False,
                        to="conversations.message",
                    ),
                ),
                ("model", models.CharField(max_length=255)),
                ("vector", models.BinaryField(help_text="Little-endian 16-bit floats, of unit length.")),
            ],
        ),
        migrations.CreateModel(
            name="Exchange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "failure_key",
                    models.CharField(
                        blank=True,
                        help_text="Knows a repeat of a call that has no charge.",
                        max_length=255,
                        null=True,
                    ),
                ),
                (
                    "held",
                    models.JSONField(
                        default=list, help_text="Runs of stored messages, as [first serial, last serial]."
                    ),
                ),
                ("held_count", models.PositiveIntegerField(default=0)),
                (
                    "extra",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Fragments: `head`, messages `inserted` by index, and messages `altered` by serial.",
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=255)),
                ("stop_reason", models.CharField(blank=True, max_length=50)),
                ("latency_ms", models.PositiveIntegerField(blank=True, null=True)),
                ("error", models.JSONField(blank=True, null=True)),
                (
                    "forgot",
                    models.CharField(
                        blank=True, help_text="A dropped fact that was missed in this call.", max_length=255
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "charge",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="costs.charge",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exchanges",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "last",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        help_text="The request's newest message.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
                (
                    "reply",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        help_text="Empty for a failed call.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Fact",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.CharField(max_length=500)),
                ("author", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="facts",
                        to="conversations.conversation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Fragment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField()),
                ("value", ctxkit.fields.OrderedJSONField()),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="fragments",
                        to="conversations.conversation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LabReplay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("batch", models.PositiveIntegerField(help_text="One job replays one batch.")),
                ("is_done", models.BooleanField(default=False)),
                ("calls", models.PositiveIntegerField(default=0)),
                ("needed", models.PositiveIntegerField(default=0, help_text="Facts that replies reused.")),
                (
                    "is_untimed",
                    models.BooleanField(default=False, help_text="Its messages came without their times."),
                ),
                (
                    "billed_calls",
                    models.PositiveIntegerField(default=0, help_text="Calls with a recorded, priced charge."),
                ),
                ("billed_nanos", models.BigIntegerField(default=0)),
                (
                    "sent_needed",
                    models.PositiveIntegerField(
                        default=0, help_text="Needed by calls with a recorded request."
                    ),
                ),
                (
                    "sent_missed",
                    models.PositiveIntegerField(default=0, help_text="Of those, missing from the request."),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replays",
                        to="conversations.labrun",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LabResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("input_tokens", models.BigIntegerField(help_text="All prompt tokens, cached or not.")),
                ("cache_read_tokens", models.BigIntegerField()),
                ("cache_write_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                ("peak_tokens", models.BigIntegerField()),
                (
                    "overflows",
                    models.PositiveIntegerField(
                        help_text="Turns with a prompt larger than the model's window."
                    ),
                ),
                (
                    "cost_nanos",
                    models.BigIntegerField(help_text="All in. Empty: a model has no price.", null=True),
                ),
                (
                    "overhead_nanos",
                    models.BigIntegerField(help_text="Summary and memory calls, estimated.", null=True),
                ),
                (
                    "billed_calls_nanos",
                    models.BigIntegerField(help_text="The cost of the really billed calls.", null=True),
                ),
                ("pays_from_turn", models.PositiveIntegerField(null=True)),
                ("missed", models.PositiveIntegerField()),
                ("misses", models.JSONField(default=list)),
                (
                    "candidate",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="conversations.labcandidate",
                    ),
                ),
                (
                    "replay",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="conversations.labreplay",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="labcandidate",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="candidates",
                to="conversations.labrun",
            ),
        ),
        migrations.CreateModel(
            name="MemoryItem",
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
                            ("user_profile", "User profile"),
                            ("preferences", "Preferences"),
                            ("decisions", "Decisions"),
                            ("context", "Context"),
                            ("unresolved", "Unresolved"),
                        ],
                        max_length=20,
                    ),
                ),
                ("text", models.TextField()),
                (
                    "topic",
                    models.CharField(
                        blank=True,
                        help_text="What it gives the value of. A new value supersedes it.",
                        max_length=100,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[("model", "Claude"), ("rules", "Rules")], default="rules", max_length=10
                    ),
                ),
                (
                    "edited_by",
                    models.CharField(
                        blank=True, help_text="Extraction leaves such an item alone.", max_length=255
                    ),
                ),
                (
                    "extracted_text",
                    models.TextField(blank=True, help_text="How it read before it was first edited."),
                ),
                (
                    "is_deleted",
                    models.BooleanField(
                        default=False, help_text="Kept, so that extraction does not add it again."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memory",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "ended_by",
                    models.ForeignKey(
                        blank=True,
                        help_text="The message that corrected or settled it.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("is_default", models.BooleanField(default=False, editable=False)),
                (
                    "strategy",
                    models.CharField(
                        choices=conversations.models.policy.strategy_choices, default="hybrid", max_length=30
                    ),
                ),
                (
                    "token_budget",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Empty: the strategy's default.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                (
                    "max_turns",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="For last_turns and memory. Empty: the strategy's default.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                (
                    "max_messages",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In place of turns.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                ("cache", models.BooleanField(default=True, verbose_name="add prompt cache markers")),
                (
                    "placement",
                    models.CharField(
                        choices=[
                            ("system", "In the system prompt"),
                            ("messages", "In a leading user and assistant pair"),
                        ],
                        default="system",
                        max_length=10,
                        verbose_name="summary and memory go",
                    ),
                ),
                ("summary_model", models.CharField(default="claude-haiku-4-5-20251001", max_length=255)),
                ("summary_prompt", models.TextField(blank=True, help_text="Empty: the built-in prompt.")),
                (
                    "summarise_after_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Of old messages that no summary covers; the last 6 turns are not old. Empty: when the budget is nearly full.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                (
                    "summarise_after_messages",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Old messages that no summary covers. Empty: tokens alone decide.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                (
                    "always_summarise",
                    models.BooleanField(
                        default=False,
                        help_text="Also for conversations whose context no bot fetches. This costs money.",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "policies",
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)),
                        fields=("is_default",),
                        name="one_default_policy",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="conversation",
            name="policy",
            field=models.ForeignKey(
                blank=True,
                help_text="Empty: the default policy.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                to="conversations.policy",
            ),
        ),
        migrations.CreateModel(
            name="Probe",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("question", models.CharField(max_length=500)),
                (
                    "keywords",
                    models.CharField(
                        help_text="Separate them with commas, and other wordings of one with |.",
                        max_length=500,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="probes",
                        to="conversations.conversation",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="ProbeAnswer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("strategy", models.CharField(max_length=30)),
                ("setup", models.CharField(help_text="The strategy's settings, in words.", max_length=200)),
                ("text", models.TextField(blank=True)),
                ("stop_reason", models.CharField(blank=True, max_length=50)),
                ("input_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                ("latency_ms", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "charge",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="costs.charge",
                    ),
                ),
                (
                    "probe",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="answers",
                        to="conversations.probe",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="Empty for the conversation's title and ids.",
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "search entries",
                "db_table": "search_entries",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Summary",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("version", models.PositiveIntegerField()),
                ("summary", models.TextField()),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("model", "Written by Claude"),
                            ("extractive", "Extractive"),
                            ("operator", "Edited"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "author",
                    models.CharField(blank=True, help_text="The operator, API key or model.", max_length=255),
                ),
                (
                    "based_on",
                    models.PositiveIntegerField(
                        blank=True, help_text="The version that it edits, restores or extends.", null=True
                    ),
                ),
                (
                    "charge_keys",
                    models.JSONField(blank=True, default=list, help_text="The model calls that wrote it."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="summaries",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "covers_up_to_message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "summaries",
                "db_table": "conversation_summaries",
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("size", models.PositiveBigIntegerField()),
                ("options", models.JSONField(blank=True, default=dict)),
                ("author", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ctxkit.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UploadChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("data", models.BinaryField()),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="conversations.upload",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="conversations.conversation",
                    ),
                ),
                (
                    "draft",
                    models.JSONField(
                        blank=True, help_text="The finished chunks of an unfinished roll.", null=True
                    ),
                ),
                (
                    "memory_up_to_message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["conversation", "position"], name="message_order"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["digest"], name="message_digest"),
        ),
        migrations.AddIndex(
            model_name="exchange",
            index=models.Index(fields=["stop_reason", "conversation"], name="exchange_stop"),
        ),
        migrations.AddConstraint(
            model_name="exchange",
            constraint=models.UniqueConstraint(
                condition=models.Q(("failure_key__isnull", False)),
                fields=("failure_key",),
                name="one_failed_call",
            ),
        ),
        migrations.AddConstraint(
            model_name="fragment",
            constraint=models.UniqueConstraint(
                fields=("conversation", "digest"), name="one_of_each_fragment"
            ),
        ),
        migrations.AddConstraint(
            model_name="labresult",
            constraint=models.UniqueConstraint(fields=("candidate", "replay"), name="one_result_per_replay"),
        ),
        migrations.AddConstraint(
            model_name="labreplay",
            constraint=models.UniqueConstraint(fields=("run", "conversation"), name="one_replay_per_run"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["-last_updated", "-id"], name="conversation_newest"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["message_count", "id"], name="conversation_longest"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["token_count", "id"], name="conversation_largest"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["slowest_ms", "id"], name="conversation_slowest"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                models.Func("cost_nanos", template="COALESCE(%(expressions)s, -1)"),
                models.F("id"),
                name="conversation_dearest",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["session_id"], name="conversation_by_session"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["user_id", "-last_updated", "-id"], name="conversation_by_user_id"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["app", "-last_updated", "-id"], name="conversation_by_app"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["model", "-last_updated", "-id"], name="conversation_by_model"),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("forgot", True)),
                fields=["-last_updated", "-id"],
                name="conversation_forgot",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("near_window", True)),
                fields=["-last_updated", "-id"],
                name="conversation_near_window",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("failed_calls__gt", 0)),
                fields=["-last_updated", "-id"],
                name="conversation_failed",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("unpriced_calls__gt", 0)),
                fields=["-last_updated", "-id"],
                name="conversation_unpriced",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("has_secret", True)),
                fields=["-last_updated", "-id"],
                name="conversation_secret",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("is_archived", True)),
                fields=["-last_updated", "-id"],
                name="conversation_archived",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("is_sample", True)),
                fields=["-last_updated", "-id"],
                name="conversation_sample",
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=models.UniqueConstraint(fields=("user_id", "session_id"), name="one_session_per_user"),
        ),
        migrations.AddConstraint(
            model_name="probeanswer",
            constraint=models.UniqueConstraint(fields=("probe", "strategy"), name="one_answer_per_strategy"),
        ),
        migrations.AddConstraint(
            model_name="summary",
            constraint=models.UniqueConstraint(
                fields=("conversation", "version"), name="one_summary_per_version"
            ),
        ),
    ]
