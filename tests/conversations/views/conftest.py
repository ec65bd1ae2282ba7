import pytest
from django.contrib.auth.models import Permission
from django.test import Client


@pytest.fixture
def client_with(django_user_model):
    """Makes a client that is signed in with just these permissions."""

    def sign_in(*codenames):
        user = django_user_model.objects.create_user("-".join(["user", *codenames]))
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client = Client()
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    return sign_in
