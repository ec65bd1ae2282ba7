"""The four roles. Each is a Django group whose permissions are set on every migration."""

from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User


@dataclass(frozen=True)
class Role:
    description: str
    permissions: list[str]
    exceptions: list[str] = field(default_factory=list)

    def allows(self, permission: Permission) -> bool:
        name = f"{permission.content_type.app_label}.{permission.codename}"
        is_granted = any(fnmatch(name, pattern) for pattern in self.permissions)
        return is_granted and not any(fnmatch(name, pattern) for pattern in self.exceptions)


ADMIN = "admin"
ROLES = {
    "finance": Role(
        "Costs, budgets and prices. No transcripts.",
        ["costs.*", "ctxkit.view_job"],
        exceptions=["costs.*_endpoint"],  # A channel makes the server send requests to any address.
    ),
    "viewer": Role(
        "Reads and exports conversations and costs. Changes nothing.",
        ["conversations.view_*", "costs.view_*", "ctxkit.view_job", "ctxadmin.view_heartbeat"],
    ),
    "operator": Role(
        "Runs the bots: edits, imports, API keys, the audit log and erasure.",
        ["conversations.*", "costs.*", "ctxkit.*", "ctxadmin.*"],
        exceptions=["ctxadmin.*_identity"],
    ),
    ADMIN: Role("Everything, with people and Django's admin.", ["*"]),
}


def create_groups(using: str, **signal: Any) -> None:
    for app in apps.get_app_configs():
        create_permissions(app, verbosity=0, using=using)  # Other apps' turn for this signal is yet to come.
    permissions = list(Permission.objects.using(using).select_related("content_type"))
    for name, role in ROLES.items():
        group, _ = Group.objects.using(using).get_or_create(name=name)
        group.permissions.set([each for each in permissions if role.allows(each)])


def roles_of(user: User) -> list[str]:
    """The widest first. Only single sign-on gives more than one."""
    held = {group.name for group in user.groups.all()} | ({ADMIN} if user.is_superuser else set())
    return [name for name in reversed(ROLES) if name in held]


def assign(user: User, role: str) -> None:
    """With no role, the account is switched off. It is kept, since the audit log names it."""
    user.is_active = bool(role)
    grant(user, [role] if role else [])
    user.save()


def grant(user: User, names: Collection[str]) -> None:
    """Replace their roles, and leave their other groups and whether they are switched on."""
    user.groups.remove(*Group.objects.filter(name__in=ROLES))
    user.groups.add(*Group.objects.filter(name__in=names))
    user.is_staff = user.is_superuser = ADMIN in names
    user.save(update_fields=["is_staff", "is_superuser"])
