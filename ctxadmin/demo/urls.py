from django.urls import path

from ctxadmin.demo import views

app_name = "demo"
urlpatterns = [path("delete/", views.remove, name="remove")]
