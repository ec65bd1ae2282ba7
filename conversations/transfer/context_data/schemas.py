"""The keys of an export's `ctxadmin` object that this package owns. A message is named by its index."""

from typing import Annotated, Literal

from pydantic import Field

from conversations.context.source import CacheTtl
from conversations.formats.records import Count, Record, Time
from conversations.models import MemoryItem, Policy, Summary
from conversations.policies.schemas import Amount
from ctxkit.inputs import Label

Short = Annotated[str, Field(max_length=500)]
Value = Annotated[str, Field(min_length=1, max_length=500)]
Sentence = Annotated[str, Field(min_length=1)]


class PolicyIn(Record):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    strategy: Annotated[str, Field(max_length=30)]
    token_budget: Amount | None = None
    max_turns: Amount | None = None
    max_messages: Amount | None = None
    cache: bool
    cache_ttl: CacheTtl | Literal[""] = ""
    max_tokens: Amount | None = None
    user_memory: bool = False
    placement: Policy.Placement
    summary_model: Label
    summary_prompt: str = ""
    summarise_after_tokens: Amount | None = None
    summarise_after_messages: Amount | None = None
    always_summarise: bool = False

    def matches(self, policy: Policy) -> bool:
        """Whether all the settings are the same, whatever the names."""
        return all(getattr(policy, field) == value for field, value in self if field != "name")


class SummaryIn(Record):
    version: Count
    summary: str
    source: Summary.Source
    author: Label = ""
    based_on: Count | None = None
    covers_up_to_message: Count | None = None
    charge_keys: list[Label] = Field(default_factory=list)
    operator_sentences: list[Sentence] = Field(default_factory=list)
    is_redacted: bool = False
    created_at: Time


class MemoryIn(Record):
    kind: MemoryItem.Kind
    text: str
    topic: Annotated[str, Field(max_length=100)] = ""
    message: Count
    ended_by: Count | None = None
    source: MemoryItem.Source
    edited_by: Label = ""
    edited_at: Time | None = None
    extracted_text: str = ""
    earlier_texts: list[str] = Field(default_factory=list)
    is_deleted: bool = False
    created_at: Time


class FactIn(Record):
    text: Short
    author: Label = ""
    created_at: Time


class FactCorrectionIn(Record):
    value: Value
    corrected_value: Short = ""
    earlier_values: list[Value] = Field(default_factory=list)
    author: Label = ""
    edited_at: Time


class ProbeAnswerIn(Record):
    strategy: Annotated[str, Field(max_length=30)]
    setup: Annotated[str, Field(max_length=200)]
    text: str = ""
    stop_reason: Annotated[str, Field(max_length=50)] = ""
    input_tokens: Count
    output_tokens: Count
    latency_ms: Count
    charge_key: Label = ""
    created_at: Time


class ProbeIn(Record):
    question: Short
    keywords: Short
    answers: list[ProbeAnswerIn] = Field(default_factory=list)
    created_at: Time


class ContextData(Record):
    policy: str = ""  # The name of an assigned policy, which is all that release 0.1.0 wrote.
    policy_settings: PolicyIn | None = None  # Of that policy, or else of a default that was changed.
    pinned: list[Count] = Field(default_factory=list)
    summaries: list[SummaryIn] = Field(default_factory=list)
    memory_up_to: Count | None = None
    memory: list[MemoryIn] = Field(default_factory=list)
    facts: list[FactIn] = Field(default_factory=list)
    fact_corrections: list[FactCorrectionIn] = Field(default_factory=list)
    probes: list[ProbeIn] = Field(default_factory=list)
