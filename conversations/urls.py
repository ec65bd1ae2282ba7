from django.urls import include, path

urlpatterns = [
    path("conversations/", include("conversations.views.urls")),
    path("conversations/", include("conversations.review.urls")),
    path("conversations/<uuid:pk>/context/", include("conversations.contextmap.urls")),
    path("conversations/<uuid:pk>/try/", include("conversations.assistant.urls")),
    path("conversations/users/<linked_text:user_id>/memory/", include("conversations.user_memory.urls")),
    path("", include("conversations.summaries.urls")),
    path("", include("conversations.lab.urls")),
    path("apps/", include("conversations.bots.urls")),
    path("costs/", include("conversations.explain.urls")),
    path("import/", include("conversations.transfer.urls")),
    path("", include("conversations.policies.urls")),
]
