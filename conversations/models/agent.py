from django.db import models
from django.urls import reverse
from django.utils import timezone

UNNAMED_AGENT = "other"


class Agent(models.Model):
    """A family of prompts in an app, or the calls that a bot gives one label. It holds no prompt text."""

    class Role(models.TextChoices):
        MAIN = "main"
        SIDE = "side"

    app = models.CharField(max_length=255, blank=True)
    name = models.CharField(max_length=255, help_text="What its side calls are shown and charged under.")
    label = models.CharField(max_length=255, blank=True, editable=False, help_text="The bot's name for it.")
    task = models.CharField(
        max_length=20,
        blank=True,
        editable=False,
        help_text="What its prompt seems to ask for, such as a title.",
    )
    role = models.CharField(
        max_length=4,
        choices=Role,
        blank=True,
        help_text="An operator's mark. It outranks labels and evidence.",
    )
    learnt_role = models.CharField(
        max_length=4,
        choices=Role,
        blank=True,
        editable=False,
        help_text="What the app's sessions have shown.",
    )
    edited_by = models.CharField(max_length=255, blank=True, editable=False)
    former_names = models.JSONField(
        default=list, editable=False, help_text="Names that some of its charges are yet to be moved from."
    )
    is_sample = models.BooleanField(default=False, editable=False, help_text="Demo data made it.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    # What `recording.agents` recognises it by. Apart from the tools' names, these are hashes.
    fingerprint = models.BigIntegerField(editable=False)
    opening = models.BigIntegerField(null=True, editable=False)
    word_pairs = models.BinaryField()
    tools = models.JSONField(default=list, editable=False)
    segments = models.BinaryField(help_text="What `recording.prompts` splits its requests by.")
    segments_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["app", "label", "fingerprint"], name="one_agent_per_prompt")
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("apps:agent", args=[self.pk])
