from django.urls import path

from ctxadmin.connect import views

app_name = "connect"
urlpatterns = [
    path("", views.index, name="index"),
    path("status/<int:key_id>/", views.status, name="status"),
]
