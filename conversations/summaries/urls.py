from django.urls import include, path

from conversations.summaries.views import bulk, facts, memory, summary

app_name = "summaries"

_of_conversation = [
    path("summary/", summary.index, name="index"),
    path("summary/edit/", summary.edit, name="edit"),
    path("summary/roll/", summary.roll, name="roll"),
    path("summary/cancel/", summary.cancel, name="cancel"),
    path("summary/<int:version>/", summary.version, name="version"),
    path("summary/<int:version>/restore/", summary.restore, name="restore"),
    path("memory/extract/", memory.extract, name="extract"),
    path("memory/cancel/", memory.cancel, name="cancel_extraction"),
    path("memory/<int:item>/", memory.edit, name="edit_item"),
    path("memory/<int:item>/delete/", memory.delete, name="delete_item"),
    path("facts/", facts.add, name="add_fact"),
    path("facts/correct/", facts.correct, name="correct_fact"),
    path("facts/<int:fact>/", facts.edit, name="edit_fact"),
    path("facts/<int:fact>/delete/", facts.delete, name="delete_fact"),
]
urlpatterns = [
    path("conversations/<uuid:pk>/", include(_of_conversation)),
    path("conversations/summarise/", bulk.estimate, name="bulk"),
    path("conversations/summarise/start/", bulk.start, name="start"),
    path("conversations/summarise/cancel/", bulk.cancel, name="cancel_bulk"),
    path("conversations/summarise/progress/", bulk.progress, name="progress"),
]
