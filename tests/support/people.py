from django.contrib.auth.models import User
from django.test import Client

from ctxadmin.access import roles


def signed_in_as(role):
    """A client for a new person whose username is their role."""
    person = User.objects.create_user(role)
    roles.assign(person, role)
    client = Client()
    client.force_login(person)
    return client
