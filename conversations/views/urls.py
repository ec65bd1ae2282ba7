from django.urls import path

from conversations.views import calls, groups, listing, message, spreadsheet, transcript

app_name = "conversations"
urlpatterns = [
    path("", listing.index, name="list"),
    path("list.csv", spreadsheet.export, name="export_list"),
    path("groups/", groups.index, name="groups"),
    path("groups.csv", groups.index, {"as_csv": True}, name="export_groups"),
    path("archive/", listing.archive, name="archive"),
    path("<uuid:pk>/", transcript.detail, name="detail"),
    path("<uuid:pk>/calls/", calls.index, name="side_calls"),
    path("<uuid:pk>/calls/<int:exchange_id>/", calls.detail, name="call"),
    path("<uuid:pk>/messages/<uuid:message_id>/", message.detail, name="message"),
    path("<uuid:pk>/messages/<uuid:message_id>/pin/", message.pin, name="pin"),
    path(
        "<uuid:pk>/messages/<uuid:message_id>/attachments/<int:number>/",
        message.attachment,
        name="attachment",
    ),
]
