from django.contrib import admin

from conversations.models import LabCandidate, LabReplay, LabResult, LabRun, Probe, ProbeAnswer
from ctxkit.admin import ReadOnlyAdmin


@admin.register(LabRun)
class LabRunAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "selection", "author", "created_at", "is_cancelled"]
    list_filter = ["is_cancelled", "is_sample", "created_at"]
    search_fields = ["selection", "author"]


@admin.register(LabCandidate)
class LabCandidateAdmin(ReadOnlyAdmin):
    list_display = ["name", "run"]
    list_filter = ["run__created_at"]
    search_fields = ["name"]


@admin.register(LabReplay)
class LabReplayAdmin(ReadOnlyAdmin):
    list_display = ["id", "run", "conversation", "is_done", "calls", "needed", "billed_calls"]
    list_filter = ["is_done", "is_untimed"]
    search_fields = ["conversation__user_id__exact", "conversation__session_id__exact"]


@admin.register(LabResult)
class LabResultAdmin(ReadOnlyAdmin):
    list_display = ["id", "candidate", "replay", "input_tokens", "peak_tokens", "overflows", "missed"]
    list_filter = [("cost_nanos", admin.EmptyFieldListFilter)]
    search_fields = ["candidate__name"]


@admin.register(Probe)
class ProbeAdmin(admin.ModelAdmin[Probe]):
    fields = ["conversation", "question", "keywords"]
    list_display = ["question", "keywords", "conversation", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["question", "keywords"]
    raw_id_fields = ["conversation"]
    show_full_result_count = False


@admin.register(ProbeAnswer)
class ProbeAnswerAdmin(ReadOnlyAdmin):
    list_display = ["probe", "setup", "input_tokens", "output_tokens", "latency_ms", "created_at"]
    list_filter = ["strategy", "created_at"]
    search_fields = ["probe__question", "text"]
