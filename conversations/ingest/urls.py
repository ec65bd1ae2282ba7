from django.urls import path

from conversations.ingest import views

app_name = "ingest"
urlpatterns = [
    path("", views.index, name="index"),
    path("<int:pk>/", views.report, name="report"),
    path("<int:pk>/cancel/", views.cancel, name="cancel"),
    path("export/", views.export, name="export"),
]
