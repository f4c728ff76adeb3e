"""Measure svdd beside its peers, and print Markdown tables."""

import argparse
from pathlib import Path

from benchmarks import (
    breadth,
    conformance,
    datasets,
    earlier,
    faults,
    large,
    latency,
    logs,
    methods,
    monitors,
    narrow,
    quality,
    scaling,
    series,
    speed,
    spheres,
)

SECTIONS = {
    "suite": speed.suite,
    "shapes": speed.shapes,
    "regimes": speed.regimes,
    "regression": speed.regression,
    "classes": breadth.classes,
    "deployment": breadth.deployment,
    "earlier": earlier.run,
    "earlier-svr": earlier.regression,
    "earlier-monitors": earlier.monitors,
    "earlier-novelty": narrow.against_earlier,
    "neighbours": narrow.against_neighbours,
    "stopping": narrow.against_optimum,
    "million": narrow.million,
    "sampling": narrow.sampling,
    "latency": latency.run,
    "methods": methods.run,
    "streaming": methods.streaming,
    "growth": methods.growth,
    "scaling": scaling.run,
    "exact": large.exact,
    "large": large.run,
    "quality": quality.run,
    "novelty": quality.novelty,
    "rates": spheres.rates,
    "embeddings": spheres.embeddings,
    "searches": spheres.searches,
    "monitors": monitors.run,
    "series": series.run,
    "logs": logs.run,
    "plants": logs.plants,
    "faults": faults.run,
    "upkeep": faults.upkeep,
    "conformance": conformance.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=datasets.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--against", metavar="COMMIT", help='what "earlier" compares with')
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if arguments.data is None:
        print("No --data: the named sets are replaced by generated rows of the same shapes.")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}", flush=True)
        SECTIONS[name](datasets.Source(arguments.data, arguments.against))
