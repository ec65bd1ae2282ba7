from django.urls import path, register_converter

from conversations.bots import views
from conversations.bots.converters import AppName
from conversations.modes import views as modes

register_converter(AppName, "app_name")

app_name = "apps"
urlpatterns = [
    path("", views.index, name="index"),
    path("agents/<int:pk>/", views.agent, name="agent"),
    path("agents/<int:pk>/edit/", views.edit_agent, name="edit_agent"),
    path("<app_name:app>/", views.detail, name="detail"),
    path("<app_name:app>/refile/", views.old_conversations, name="old"),
    path("<app_name:app>/refile/start/", views.refile_old_conversations, name="refile_old"),
    path("<app_name:app>/settings/", views.configure, name="configure"),
    path("<app_name:app>/mode/", modes.change, name="mode"),
    path("<app_name:app>/mode/roll-back/", modes.roll_back, name="roll_back"),
]
