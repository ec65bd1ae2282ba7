from django.urls import path

from ctxadmin.operations import views

urlpatterns = [path("status/", views.index, name="status")]
