from django.urls import path

from conversations.lab.views import probes, results, runs
from conversations.modes import views as modes

app_name = "lab"
urlpatterns = [
    path("lab/", results.index, name="index"),
    path("lab/new/", runs.new, name="new"),
    path("lab/runs/<int:pk>/", results.run, name="run"),
    path("lab/runs/<int:pk>/results.csv", results.spreadsheet, name="csv"),
    path("lab/runs/<int:pk>/progress/", runs.progress, name="progress"),
    path("lab/runs/<int:pk>/cancel/", runs.cancel, name="cancel"),
    path("lab/runs/<int:pk>/resume/", runs.resume, name="resume"),
    path("lab/runs/<int:pk>/delete/", runs.delete, name="delete"),
    path("lab/candidates/<int:pk>/", results.candidate, name="candidate"),
    path("lab/candidates/<int:pk>/default/", runs.make_default, name="make_default"),
    path("lab/candidates/<int:pk>/try/", modes.try_candidate, name="try"),
    path("conversations/<uuid:pk>/misses/<int:result_pk>/", results.misses, name="misses"),
    path("conversations/<uuid:pk>/probes/", probes.index, name="probes"),
    path("conversations/<uuid:pk>/probes/add/", probes.save, name="add_probe"),
    path("conversations/<uuid:pk>/probes/ask/", probes.ask, name="ask"),
    path("conversations/<uuid:pk>/probes/cancel/", probes.cancel, name="cancel_probes"),
    path("conversations/<uuid:pk>/probes/<int:probe_pk>/", probes.save, name="edit_probe"),
    path("conversations/<uuid:pk>/probes/<int:probe_pk>/delete/", probes.delete, name="delete_probe"),
]
