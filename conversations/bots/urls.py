from django.urls import path, register_converter

from conversations.bots import views
from conversations.bots.converters import AppName

register_converter(AppName, "app_name")

app_name = "apps"
urlpatterns = [
    path("", views.index, name="index"),
    path("agents/<int:pk>/", views.agent, name="agent"),
    path("<app_name:app>/", views.detail, name="detail"),
]
