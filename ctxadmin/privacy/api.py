from dataclasses import asdict

from django.http import HttpRequest
from ninja import Field, Router, Schema

from ctxadmin.access import audit
from ctxadmin.privacy import erasure
from ctxkit import money

router = Router(tags=["Privacy"])


class ErasedOut(Schema):
    conversations: int
    messages: int
    summaries: int
    memory_items: int
    lab_results: int
    alerts: int
    refusals: int = Field(description="Calls that a budget refused, or sent to a cheaper model.")
    budgets: int
    calls: int = Field(description="Kept, under an anonymous id.")
    cost_usd: str = Field(description="What those calls cost.")
    tag_budgets: int = Field(description="Budgets of a tag whose value is their id.")
    tagged_calls: int = Field(description="Other users' calls, which lost a tag whose value is their id.")
    shared_tag_keys: list[str] = Field(description="Other users have the id under these keys, and keep it.")


@router.post("/users/{path:user_id}/erase", response=ErasedOut)
def erase_user(request: HttpRequest, user_id: str) -> ErasedOut:
    """Delete all that a user said, for good. 404 when nothing is stored under the id."""
    stored = erasure.erase(user_id, actor=audit.actor_of(request), how="POST /api/v1/users/*/erase")
    return ErasedOut(**asdict(stored), cost_usd=money.exact(stored.cost_nanos))
