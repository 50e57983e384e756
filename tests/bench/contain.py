#!/usr/bin/env python3
"""Times one command in a project as it is, and with `civguard contain` applied, turn by turn."""

import argparse
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path


def timed(command: str, folder: Path) -> tuple[float, float, bytes]:
    """The seconds on the clock and on the processor, and the output."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    output = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, check=True)
    elapsed, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return elapsed, used, output.stdout + output.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a project of your own: its commands run unconfined")
    parser.add_argument("around", help="the function to contain")
    parser.add_argument("commands", nargs="+", help="each is timed")
    parser.add_argument("--policy", type=Path, help="default: ROOT/civguard.toml")
    parser.add_argument("--civguard", type=Path, default=Path("target/release/civguard"))
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    policy = (arguments.policy or arguments.root / "civguard.toml").resolve()
    with tempfile.TemporaryDirectory() as scratch:
        plain, contained = (shutil.copytree(arguments.root, Path(scratch, name), symlinks=True) for name in "ab")
        contain = [arguments.civguard, "contain", contained, "--policy", policy, "--around", arguments.around]
        subprocess.run(["env", f"XDG_CACHE_HOME={scratch}/cache", *contain, "--apply"], check=True)
        for copy in (plain, contained):
            timed(tomllib.loads(policy.read_text())["run"]["build"], copy)
        for command in arguments.commands:
            pairs = [(timed(command, plain), timed(command, contained)) for _ in range(arguments.rounds)]
            if any(old[2] != new[2] for old, new in pairs):
                raise SystemExit(f"`{command}` prints something else once it is contained")
            for index, name in enumerate(("clock", "processor")):
                ratios = sorted(new[index] / old[index] for old, new in pairs)
                print(f"{command}: {name} ratio {statistics.median(ratios):.3f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
