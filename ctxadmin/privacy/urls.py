from django.urls import path

from ctxadmin.privacy import views

urlpatterns = [
    path("", views.index, name="privacy"),
    path("audit-log.csv", views.download, name="audit_log"),
    path("erase/", views.erase, name="erase"),
]
