from django.contrib import admin
from django.urls import include, path

from ctxadmin import errors
from ctxadmin.overview import views as overview

urlpatterns = [
    path("", overview.index, name="overview"),  # Before the API, which would answer its own root with 404.
    path("", include("ctxadmin.api")),
    path("", include("ctxadmin.access.urls")),
    path("", include("ctxadmin.operations.urls")),
    path("privacy/", include("ctxadmin.privacy.urls")),
    path("connect/", include("ctxadmin.connect.urls")),
    path("demo/", include("ctxadmin.demo.urls")),
    path("", include("conversations.urls")),
    path("costs/", include("costs.urls")),
    path("jobs/", include("ctxkit.urls")),
    path("admin/", admin.site.urls),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
