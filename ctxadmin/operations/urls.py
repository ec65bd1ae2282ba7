from django.urls import path

from ctxadmin.operations import views

urlpatterns = [path("healthz", views.healthz, name="healthz")]
