#!/usr/bin/env python3
"""Times one command in two builds of a project, a plain one and a contained one, turn by turn.

The published figure is for file(1) at -O2, on 1,000 files (22 MB) in one process, drawn at random from /usr and /etc,
on an idle machine: 96 rounds with `magic_file` as the region, and 42 with `magic_load`, where the files are read
outside the region.
"""

import argparse
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

RESAMPLINGS = 2000


def timed(command: str, folder: Path) -> tuple[float, float]:
    """The seconds on the clock and on the processor."""
    started = time.perf_counter()
    with subprocess.Popen(["sh", "-c", command], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = status
    if status:
        raise SystemExit(f"the command has failed in {folder}")
    return time.perf_counter() - started, used.ru_utime + used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="it runs unconfined, in each folder")
    parser.add_argument("plain", type=Path, help="the project, built")
    parser.add_argument("contained", type=Path, nargs="+", help="a copy after `civguard contain --apply`, built")
    parser.add_argument("--seconds", type=float, default=150, help="how long to go on")
    args = parser.parse_args()
    folders = [args.plain, *args.contained]
    runs = [subprocess.run(["sh", "-c", args.command], cwd=it, capture_output=True, check=True) for it in folders]
    if len({(it.stdout, it.stderr) for it in runs}) > 1:
        raise SystemExit("the command prints something else once it is contained")

    rounds, end = [], time.monotonic() + args.seconds
    while time.monotonic() < end:
        rounds.append({folder: timed(args.command, folder) for folder in random.sample(folders, len(folders))})
    print(f"{len(rounds)} rounds, {statistics.median(it[args.plain][0] for it in rounds):.3f} s when plain")
    for folder in args.contained:
        for index, name in enumerate(("clock", "processor")):
            ratios = [it[folder][index] / it[args.plain][index] for it in rounds]
            medians = [statistics.median(random.choices(ratios, k=len(ratios))) for _ in range(RESAMPLINGS)]
            low, *_, high = statistics.quantiles(medians, n=40)
            print(f"{folder}: {name} ratio {statistics.median(ratios):.3f}, 95% interval {low:.3f} to {high:.3f}")


if __name__ == "__main__":
    main()
