from django.contrib.auth.models import User
from django.test import Client

from ctxadmin.access import roles


def signed_in_as(role):
    """A client for the person whose username is their role."""
    person, _ = User.objects.get_or_create(username=role)
    roles.assign(person, role)
    client = Client()
    client.force_login(person)
    return client
