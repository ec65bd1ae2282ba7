from django.contrib.auth import views as auth
from django.urls import path

from ctxadmin.access import views
from ctxadmin.access.sso import views as sso

urlpatterns = [
    path("accounts/login/", views.SignInView.as_view(), name="login"),
    path("accounts/sso/", sso.start, name="sso"),
    path("accounts/sso/callback/", sso.callback, name="sso_callback"),
    path("accounts/logout/", auth.LogoutView.as_view(), name="logout"),
    path("accounts/password/", views.change_password, name="password"),
    path("people/", views.people, name="people"),
    path("people/<int:pk>/", views.change_role, name="change_role"),
    path("people/<int:pk>/switch/", views.switch_person, name="switch_person"),
    path("keys/", views.keys, name="keys"),
    path("keys/new/", views.create_key, name="create_key"),
    path("keys/revoke/", views.revoke_keys, name="revoke_keys"),
    path("keys/<int:pk>/revoke/", views.revoke_key, name="revoke_key"),
]
