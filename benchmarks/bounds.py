"""Peak memory, state and series under a million distinct names, against a clean run.

python -m benchmarks.bounds [--names 1000000]
"""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support.flood import CHUNK, FLOODED_SHARE, FLOODS, flood, state_bytes


def measure(kind: str, names: int) -> tuple[float, float, int]:
    """Peak resident MiB, MiB of state at the end, and the most series."""
    chunks, most, stored = round(names / FLOODED_SHARE / CHUNK) + 1, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for chunk, (bench, series) in enumerate(flood(Path(folder), kind, chunks), 1):
            most = max(most, series)
            bench.results.clear()
            if chunk == chunks:
                stored = state_bytes(bench)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, stored / 2**20, most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=1_000_000)
    names = parser.parse_args().names
    print("| flood | peak memory, MiB | against clean | state, MiB | series |\n|---|---|---|---|---|")
    clean = 0.0
    for kind in FLOODS:
        with ProcessPoolExecutor(1) as fresh:
            memory, stored, series = fresh.submit(measure, kind, names).result()
        clean = clean or memory
        print(f"| {kind} | {memory:.0f} | {memory / clean:.2f} | {stored:.1f} | {series} |", flush=True)


if __name__ == "__main__":
    main()
