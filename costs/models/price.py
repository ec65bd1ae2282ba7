from datetime import date
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models
from django.utils import timezone

from costs.fields import NanosField

PER_MILLION = "Dollars per million tokens."


class Price(models.Model):
    """The operator's own rates for a model, from a date. They come before the list price."""

    model = models.CharField(
        max_length=255,
        help_text="A name with no date or provider, such as claude-sonnet-4-6, covers all its spellings.",
    )
    starts_on = models.DateField(default=timezone.localdate)
    ends_on = models.DateField(null=True, blank=True, help_text="Its last day. Empty: until a later price.")
    input_nanos = NanosField("Input", help_text=PER_MILLION)
    output_nanos = NanosField("Output", help_text=PER_MILLION)
    cache_read_nanos = NanosField(
        "Cache read", null=True, blank=True, help_text=f"{PER_MILLION} Empty: 0.1 × input."
    )
    cache_write_5m_nanos = NanosField(
        "Cache write, 5 minutes", null=True, blank=True, help_text=f"{PER_MILLION} Empty: 1.25 × input."
    )
    cache_write_1h_nanos = NanosField(
        "Cache write, 1 hour", null=True, blank=True, help_text=f"{PER_MILLION} Empty: 2 × input."
    )
    web_search_nanos = NanosField(
        "Web search", null=True, blank=True, help_text="Dollars per thousand searches. Empty: 10."
    )
    long_prompt_tokens = models.PositiveIntegerField(
        "long prompts are over", null=True, blank=True, help_text="Tokens. Empty: length makes no difference."
    )
    long_input_percent = models.PositiveIntegerField(
        "long prompts: input, %",
        default=200,
        validators=[MaxValueValidator(1000)],
        help_text="Of the input and cache rates.",
    )
    long_output_percent = models.PositiveIntegerField(
        "long prompts: output, %",
        default=150,
        validators=[MaxValueValidator(1000)],
        help_text="Of the output rate.",
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "starts_on"], name="one_price_a_day")]

    def __str__(self) -> str:
        return f"{self.model} from {self.starts_on}"

    def clean(self) -> None:
        if self.starts_on and self.ends_on and self.ends_on < self.starts_on:
            raise ValidationError({"ends_on": "A price cannot end before it starts."})

    def covers(self, day: date) -> bool:
        return self.starts_on <= day <= (self.ends_on or date.max)


class Discount(models.Model):
    """A negotiated share off Anthropic's list prices for tokens, from a date."""

    model = models.CharField(
        max_length=255, blank=True, help_text="Empty: every Claude model that Anthropic bills."
    )
    starts_on = models.DateField(default=timezone.localdate)
    ends_on = models.DateField(
        null=True, blank=True, help_text="Its last day. Empty: until a later discount."
    )
    basis_points = models.PositiveSmallIntegerField(
        validators=[MaxValueValidator(9999)], help_text="Hundredths of a percent."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "starts_on"], name="one_discount_a_day")]

    def __str__(self) -> str:
        return f"{self.percent:f}% off {self.model or 'Claude'} from {self.starts_on}"

    def clean(self) -> None:
        if self.starts_on and self.ends_on and self.ends_on < self.starts_on:
            raise ValidationError({"ends_on": "A discount cannot end before it starts."})

    @property
    def percent(self) -> Decimal:
        return Decimal(self.basis_points) / 100

    def covers(self, day: date) -> bool:
        return self.starts_on <= day <= (self.ends_on or date.max)
