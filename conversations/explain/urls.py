from django.urls import path

from conversations.explain import views

app_name = "explain"
urlpatterns = [
    path("cache/", views.cache_misses, name="cache_misses"),
    path("tokens/", views.tokens, name="tokens"),
    path("releases/", views.versions, name="versions"),
    path("releases/<int:pk>/", views.version, name="version"),
]
