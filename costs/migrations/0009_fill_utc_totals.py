from datetime import UTC
from typing import Any

from django.db import migrations
from django.db.models import Count, Q, Sum
from django.db.models.functions import TruncDate


def fill(apps: Any, schema_editor: Any) -> None:
    charges, total = apps.get_model("costs", "Charge").objects, apps.get_model("costs", "UtcTotal")
    charges.filter(usage__service_tier="priority").update(is_priority=True)
    days = charges.filter(is_sample=False).values_list(TruncDate("created_at", tzinfo=UTC), "model")
    sums = {
        "calls": Count("pk"),
        "unpriced_calls": Count("pk", filter=Q(cost_nanos=None)),
        "partial_calls": Count("pk", filter=Q(is_partial=True)),
        "cost_nanos": Sum("cost_nanos", default=0),
        "search_nanos": Sum("search_nanos"),
        "priority_nanos": Sum("cost_nanos", filter=Q(is_priority=True), default=0),
    }
    rows = days.annotate(**{f"sum_{name}": each for name, each in sums.items()})
    total.objects.bulk_create(
        [total(**dict(zip(["day", "model", *sums], row, strict=True))) for row in rows], batch_size=500
    )


class Migration(migrations.Migration):
    dependencies = [("costs", "0008_invoice_and_performance")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
