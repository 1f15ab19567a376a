"""How long the page of a large fleet takes to render: python -m benchmarks.page"""

import time
from dataclasses import replace

from sinks.page.address import Address
from sinks.page.render import render_page
from tests.sinks.page.fleet import binary
from tests.support.snapshots import alerts, rich_snapshot

MODELS = 300


def main() -> None:
    firing = binary(columns=50)
    kinds = firing, replace(firing, alerts=alerts())
    models = (replace(kinds[n % 2], name=f"model_{n}", labels={"team": f"t{n % 12}"}) for n in range(MODELS))
    snapshot = rich_snapshot(*models)
    for title, address in (
        ("first request, which compiles the templates", Address()),
        (f"{MODELS} models", Address()),
        ("one team's", Address(label=("team=t3",))),
    ):
        began = time.thread_time()
        size = len(render_page(snapshot, address).encode())
        print(f"{title}: {time.thread_time() - began:.3f} CPU-seconds, {size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
