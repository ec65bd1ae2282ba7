"""Routes for an app's settings."""

from django.http import HttpRequest
from ninja import Body, Field, Router, Schema
from pydantic import ConfigDict

from conversations.models import App
from ctxkit.inputs import Identifier

router = Router(tags=["Apps"])


class AppIn(Schema):
    """What is left out stays as it is. An unknown key is refused: it may be a misspelt privacy setting."""

    model_config = ConfigDict(extra="forbid")

    usage_only: bool = Field(False, description="Store what calls cost, and nothing that was said.")


class AppOut(Schema):
    app: str = Field(validation_alias="name")
    usage_only: bool


@router.get("/apps/{any_text:app}", response=AppOut)
def get_app(request: HttpRequest, app: Identifier) -> App:
    return App.named(app)


@router.put("/apps/{any_text:app}", response=AppOut)
def configure_app(request: HttpRequest, app: Identifier, body: Body[AppIn]) -> App:
    """It holds in every process within 5 seconds. The app need not have sent anything yet."""
    return App.configure(app, **body.model_dump(exclude_unset=True))
