from django.urls import path

from conversations.views import listing, message, transcript

app_name = "conversations"
urlpatterns = [
    path("", listing.index, name="list"),
    path("archive/", listing.archive, name="archive"),
    path("<uuid:pk>/", transcript.detail, name="detail"),
    path("<uuid:pk>/messages/<uuid:message_id>/", message.detail, name="message"),
    path("<uuid:pk>/messages/<uuid:message_id>/pin/", message.pin, name="pin"),
    path(
        "<uuid:pk>/messages/<uuid:message_id>/attachments/<int:number>/",
        message.attachment,
        name="attachment",
    ),
]
