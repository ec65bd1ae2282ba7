from django.urls import path

from ctxadmin.connect import views

app_name = "connect"
urlpatterns = [
    path("", views.index, name="index"),
    path("status/", views.status, name="status"),
    path("status/<int:key_id>/<int:after>/", views.status, name="status"),
]
