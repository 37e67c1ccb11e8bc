"""A script: given an address and a model's name, it prints what genai-prices knows, as the JSON of `facts.Facts`."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

KINDS = ("input", "output", "cache_read", "cache_write")


def facts(address: str, name: str) -> dict[str, Any]:
    from genai_prices.data_snapshot import get_snapshot

    # An address that is not listed may be a proxy, so then the model's name alone decides.
    for url in (address, None):
        with contextlib.suppress(LookupError):
            _, model = get_snapshot().find_provider_model(name, None, None, url)
            return {"context_window": model.context_window, "rates": rates(model)}
    return {}


def rates(model: Any) -> list[dict[str, Any]]:
    """Some models cost more for long prompts, and some at busy hours."""
    hours = defaultdict(list)
    for hour in range(24):
        prices = model.get_prices(datetime.now(UTC).replace(hour=hour, minute=30))
        listed = {kind: price for kind in KINDS if (price := getattr(prices, f"{kind}_mtok")) is not None}
        for above in {0} | {tier.start for price in listed.values() for tier in getattr(price, "tiers", ())}:
            hours[above, tuple((kind, dollars(price, above)) for kind, price in listed.items())].append(hour)
    return [
        {"price": {"input": 0, "output": 0, **dict(price)}, "above": above, "hours": each}
        for (above, price), each in hours.items()
    ]


def dollars(price: Any, above: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    return float([price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1])


if __name__ == "__main__":
    os.nice(19)
    print(json.dumps(facts(*sys.argv[1:])))
