from django.contrib import admin
from django.urls import include, path

from ctxadmin import overview

urlpatterns = [
    path("", overview.index, name="overview"),
    path("", include("ctxadmin.access.urls")),
    path("", include("ctxadmin.operations.urls")),
    path("connect/", include("ctxadmin.connect.urls")),
    path("demo/", include("ctxadmin.demo.urls")),
    path("", include("conversations.urls")),
    path("costs/", include("costs.urls")),
    path("jobs/", include("ctxkit.urls")),
    path("admin/", admin.site.urls),
    path("", include("ctxadmin.api")),
]
