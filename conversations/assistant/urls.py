from django.urls import path

from conversations.assistant import views

app_name = "assistant"
urlpatterns = [path("", views.try_message, name="try")]
