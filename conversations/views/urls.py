from django.urls import path

from conversations.views import listing, transcript

app_name = "conversations"
urlpatterns = [
    path("", listing.index, name="list"),
    path("archive/", listing.archive, name="archive"),
    path("<uuid:pk>/", transcript.detail, name="detail"),
]
