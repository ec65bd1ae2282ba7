from django.urls import path

from conversations.user_memory import views

app_name = "user_memory"

urlpatterns = [
    path("", views.index, name="index"),
    path("read/", views.read, name="read"),
    path("<int:item>/", views.edit, name="edit"),
    path("<int:item>/delete/", views.delete, name="delete"),
]
