"""The Admin API's cost report. Its amounts are cents."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

from django.conf import settings
from django.db.models import Max, Min
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from costs.invoice.billed import MAX_DOLLARS, Bill, line_name
from costs.models import InvoiceDay, UtcTotal
from ctxkit import inputs, jobs, money
from ctxkit.errors import Refused
from ctxkit.models import Job

if TYPE_CHECKING:  # The SDK is slow to import, and most processes never read the report.
    import anthropic
    import httpx2

PATH = "/v1/organizations/cost_report"
NO_KEY = "Set ANTHROPIC_ADMIN_KEY to read the cost report, or give a file exported from the Console."
SUBJECT = "report"
DAYS_A_PAGE = 31
MAX_PAGES = 2000
READ_AGAIN = timedelta(days=35)  # A day's amounts can still be corrected after it.
FIRST_READING = timedelta(days=366)
RETRIES = 5
TIMEOUT_SECONDS = 60
LONGEST_WAIT_SECONDS = 60


class _Cost(BaseModel):
    amount: Annotated[Decimal, Field(ge=-100 * MAX_DOLLARS, le=100 * MAX_DOLLARS)]
    currency: Literal["USD", "usd"] = "USD"
    model: str | None = None
    cost_type: str | None = None


class _Bucket(BaseModel):
    starting_at: AwareDatetime
    results: list[_Cost]


class _Page(BaseModel):
    data: list[_Bucket]
    has_more: bool = False
    next_page: str | None = None


def read(first: date | None = None, last: date | None = None) -> Bill:
    """Every page, or an error: `jobs.Retry` if the fault may pass, and otherwise `Refused`."""
    if not settings.ANTHROPIC_ADMIN_KEY:
        raise Refused(NO_KEY, status=409)
    first = first or _usual_start(last or timezone.now().date())
    if last and last < first:
        raise Refused(f"The dates are the wrong way round: {first} is after {last}.")
    query = {"starting_at": f"{first}T00:00:00Z", "group_by[]": "description", "limit": DAYS_A_PAGE}
    if last and last < timezone.now().date():
        query["ending_at"] = f"{last + timedelta(days=1)}T00:00:00Z"
    bill = Bill(InvoiceDay.Source.REPORT)
    for bucket in _buckets(query):
        bill.days.add(day := bucket.starting_at.astimezone(UTC).date())
        for cost in bucket.results:
            bill.add(
                day, line_name(cost.model or "", cost.cost_type or ""), money.to_nanos(cost.amount / 100)
            )
    return bill


@jobs.work("read-invoice")
def refresh(job: Job) -> dict[str, int]:
    bill = read()
    bill.save()
    return {"days": len(bill.days)}


def _usual_start(last: date) -> date:
    """Far enough back to cover what has been recorded since the last reading."""
    since = InvoiceDay.objects.filter(source=InvoiceDay.Source.REPORT).aggregate(day=Max("day"))["day"]
    since = since or UtcTotal.objects.aggregate(day=Min("day"))["day"] or last
    return max(last - FIRST_READING, min(since, last - READ_AGAIN))


def _buckets(query: dict[str, Any]) -> Iterator[_Bucket]:
    seen: set[str] = set()
    with _client() as client:
        while len(seen) < MAX_PAGES:
            page = _get(client, query)
            yield from page.data
            if not page.has_more:
                return
            if not page.next_page or page.next_page in seen:
                break
            seen.add(page.next_page)
            query = query | {"page": page.next_page}
    raise Refused("The cost report's pages do not come to an end, so none of it was kept.", status=424)


def _get(client: anthropic.Anthropic, query: dict[str, Any]) -> _Page:
    import anthropic

    try:
        body = client.get(PATH, cast_to=bytes, options={"params": query})
        return _Page.model_validate(inputs.loads(body))
    except anthropic.APIConnectionError as error:
        raise jobs.Retry(f"The cost report could not be reached: {error.message}") from error
    except anthropic.APIStatusError as error:
        raise _failure(error) from error
    except (ValidationError, Refused):
        raise Refused(
            "The answer was not a cost report in US dollars. Check ANTHROPIC_BASE_URL.", status=424
        ) from None


def _client() -> anthropic.Anthropic:
    import anthropic

    def skip_long_wait(response: httpx2.Response) -> None:
        if (_seconds_to_wait(response) or 0) > LONGEST_WAIT_SECONDS:
            response.headers["X-Should-Retry"] = "false"  # The SDK would sleep for as long as it is told.

    return anthropic.Anthropic(
        api_key=settings.ANTHROPIC_ADMIN_KEY,
        base_url=settings.ANTHROPIC_BASE_URL or "https://api.anthropic.com",
        default_headers={"X-Api-Key": settings.ANTHROPIC_ADMIN_KEY},  # As the report documents it.
        max_retries=RETRIES,
        timeout=TIMEOUT_SECONDS,
        # A redirect would take the key along to another host.
        http_client=anthropic.DefaultHttpxClient(
            follow_redirects=False, event_hooks={"response": [skip_long_wait]}
        ),
    )


def _failure(error: anthropic.APIStatusError) -> Exception:
    match error.body:
        case {"error": {"message": str(detail)}}:
            said = inputs.clean_text(detail[:300]).rstrip(".")
        case _:
            said = error.response.reason_phrase
    reason = f"The cost report answered {error.status_code}: {said}."
    if error.status_code in (408, 409, 429) or error.status_code >= 500:
        wait = _seconds_to_wait(error.response)
        return jobs.Retry(
            f"{reason} Try again {f'in {wait:,} seconds' if wait else 'later'}.",
            seconds=wait and min(wait, 3600),
        )
    if error.status_code in (401, 403):
        reason += " ANTHROPIC_ADMIN_KEY must be an admin key, which starts with sk-ant-admin."
    return Refused(reason, status=424)


def _seconds_to_wait(response: httpx2.Response) -> int | None:
    whole = response.headers.get("Retry-After", "").partition(".")[0]
    return int(whole[:12]) if whole.isdecimal() else None
