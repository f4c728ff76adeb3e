"""Measure svdd beside its peers, and print Markdown tables."""

import argparse
from pathlib import Path

from benchmarks import datasets, large, latency, quality, scaling, speed

SECTIONS = {
    "suite": speed.suite,
    "shapes": speed.shapes,
    "regimes": speed.regimes,
    "multiclass": speed.multiclass,
    "latency": latency.run,
    "scaling": scaling.run,
    "large": large.run,
    "novelty": quality.novelty,
    "monitoring": quality.monitoring,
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
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if arguments.data is None:
        print("No --data: the named sets are replaced by generated rows of the same shapes.")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}", flush=True)
        SECTIONS[name](datasets.Source(arguments.data))
