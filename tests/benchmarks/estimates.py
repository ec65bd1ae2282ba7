"""How the gateway's reservations compare with what recorded calls cost.

python -m tests.benchmarks.estimates exchanges.jsonl
A line holds `request` and `response`.
"""

import json
import os
import statistics
import sys
from pathlib import Path

import django


def main(path):
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    from django.utils import timezone

    from costs.pricing import PriceList
    from ctxadmin.gateway import estimates
    from ctxadmin.gateway.calls import Call, encode
    from ctxadmin.gateway.routes import Route

    prices, ratios = PriceList(), []
    for line in map(json.loads, Path(path).read_text().splitlines()):
        request, usage = line["request"], line["response"].get("usage")
        [(model, most)] = estimates.of_call(Call(Route.MESSAGE, None, None, {}, encode(request), request))
        if usage and (cost := prices.cost_of(model, usage, timezone.now())):
            ratios.append(ratio := prices.cost_of(model, most, timezone.now()) / cost)
            if ratio < 1:
                tools = {tool.get("type", "own") for tool in request.get("tools", [])}
                print(f"Cost {1 / ratio:.1f} times its estimate. Tools: {', '.join(sorted(tools)) or 'none'}")
    covered = sum(ratio >= 1 for ratio in ratios)
    print(f"{covered} of {len(ratios)} priced calls cost no more than their estimates.")
    print(f"The median estimate is {statistics.median(ratios):.0f} times the cost.")


if __name__ == "__main__":
    main(sys.argv[1])
