"""Routes for an app's settings."""

from typing import Any, Literal

from django.db import transaction
from django.http import HttpRequest
from ninja import Body, Field, Router, Schema
from pydantic import ConfigDict

from conversations.models import App, Policy, Rollout
from conversations.models.rollout import ALL_SESSIONS, Mode, Treatment
from conversations.modes import rollouts
from ctxkit.audit_notes import set_audit_note
from ctxkit.errors import Refused
from ctxkit.inputs import Identifier

router = Router(tags=["Apps"])

ModeName = Literal["observe", "cache", "policy"]


class AppIn(Schema):
    """What is left out stays as it is. An unknown key is refused: it may be a misspelt privacy setting."""

    model_config = ConfigDict(extra="forbid")

    usage_only: bool = Field(False, description="Store what calls cost, and nothing that was said.")
    gateway_mode: ModeName = Field("observe", description="For all sessions, unless a share is given too.")
    gateway_share: int = Field(
        ALL_SESSIONS, ge=1, le=ALL_SESSIONS, description="The percentage of sessions that get the mode."
    )
    gateway_policy: Identifier | None = Field(
        None, description="The name of the policy for the policy mode. Null: the default policy."
    )


class AppOut(Schema):
    app: str
    usage_only: bool
    gateway_mode: ModeName
    gateway_share: int
    gateway_policy: str | None
    gateway_rest_mode: ModeName | None = Field(description="What the sessions outside the share get.")


@router.get("/apps/{any_text:app}", response=AppOut)
def get_app(request: HttpRequest, app: Identifier) -> dict[str, Any]:
    rollout = Rollout.of(app)
    return {
        "app": app,
        "usage_only": App.named(app).usage_only,
        "gateway_mode": rollout.mode,
        "gateway_share": rollout.share,
        "gateway_policy": rollout.policy and rollout.policy.name,
        "gateway_rest_mode": rollout.rest_mode if rollout.is_trial else None,
    }


@router.put("/apps/{any_text:app}", response=AppOut)
def configure_app(request: HttpRequest, app: Identifier, body: Body[AppIn]) -> dict[str, Any]:
    """It holds in every process within 5 seconds. The app need not have sent anything yet."""
    given = body.model_fields_set
    with transaction.atomic():
        App.configure(app, **body.model_dump(include={"usage_only"}, exclude_unset=True))
        if given - {"usage_only"}:
            set_audit_note(request, str(_change_mode(request, app, body)))
        rollouts.check_content(Rollout.of(app))
    return get_app(request, app)


def _change_mode(request: Any, app: str, body: AppIn) -> Rollout:
    given, current = body.model_fields_set, Rollout.of(app)
    mode = body.gateway_mode if "gateway_mode" in given else current.mode
    share = body.gateway_share if given & {"gateway_mode", "gateway_share"} else current.share
    policy = _policy_named(body.gateway_policy) if "gateway_policy" in given else current.policy
    if body.gateway_policy and mode != Mode.POLICY:
        raise Refused(f"`gateway_policy` is for the policy mode, and the mode would be {mode}.", status=409)
    return rollouts.change(app, Treatment(mode, policy), share, author=f"key {request.auth.name}")


def _policy_named(name: str | None) -> Policy | None:
    if name is None:
        return None
    if policy := Policy.objects.filter(name=name).first():
        return policy
    raise Refused(f"There is no policy named {name!r}.", status=404)
