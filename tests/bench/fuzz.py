#!/usr/bin/env python3
"""Compares `civguard fuzz` with a plain exec loop over the same workloads under ASan, or with another civguard.

Both run in turns, on one core. Triage counts as time and not as runs. A campaign's runs are shorter than the loop's,
since they start at the crossing and many end early. `lighttpd.toml` in this folder is a policy for a server.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

FLAGS = "-g -O0 -fsanitize=address -fno-omit-frame-pointer"
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:symbolize=0", "CFLAGS": FLAGS, "LDFLAGS": FLAGS}


def shell(script: str, folder: Path, environment: dict[str, str]) -> None:
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"`{script}` failed:\n{done.stderr.decode(errors='replace')[-2000:]}")


def build_plainly(command: str, folder: Path, tools: Path) -> None:
    """Compilers that add the flags themselves reach a Makefile that ignores CFLAGS too."""
    tools.mkdir()
    for name in ("cc", "gcc"):
        (tools / name).write_text(f'#!/bin/sh\nexec {shutil.which(name)} "$@" {FLAGS}\n')
        (tools / name).chmod(0o755)
    shell(command, folder, ENVIRONMENT | {"PATH": f"{tools}:{os.environ['PATH']}"})


def loop_rate(workloads: list[str], folder: Path, seconds: float) -> float:
    rounds, runs, started = 20, 0, time.monotonic()
    script = "exec >/dev/null 2>&1\n" + "".join(f"{workload}\n" for workload in workloads) * rounds
    while time.monotonic() - started < seconds:
        shell(script, folder, ENVIRONMENT)
        runs += rounds * len(workloads)
    return runs / (time.monotonic() - started)


def fuzz_rate(civguard: Path, folder: Path, policy: Path, seconds: int) -> float:
    """Triage counts as time, and its runs do not count as runs."""
    command = [civguard, "fuzz", folder, "--policy", policy, "--jobs=1", f"--time={seconds}", "--format=json"]
    cache = {"XDG_CACHE_HOME": str(folder.with_name("cache"))}
    shutil.rmtree(folder / ".civguard", ignore_errors=True)
    done = subprocess.run(command, env=os.environ | cache, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    campaign = json.loads(done.stdout)
    return campaign["runs"] / campaign["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a project of your own: the loop runs its commands unconfined")
    parser.add_argument("--policy", type=Path, help="default: ROOT/civguard.toml")
    parser.add_argument("--civguard", type=Path, default=Path("target/release/civguard"))
    parser.add_argument("--against", type=Path, help="another civguard, in the place of the loop")
    parser.add_argument("--seconds", type=int, default=10, help="of each campaign")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    policy = (arguments.policy or arguments.root / "civguard.toml").resolve()
    run = tomllib.loads(policy.read_text())["run"]
    if "start" in run and not arguments.against:
        sys.exit("a server has no plain exec loop; give --against")
    workloads = [run["workload"]] if isinstance(run["workload"], str) else run["workload"]

    with tempfile.TemporaryDirectory() as scratch:
        plain, fuzzed = (Path(scratch, name) for name in ("plain", "fuzzed"))
        for copy in (plain, fuzzed):
            shutil.copytree(arguments.root, copy, symlinks=True, ignore=shutil.ignore_patterns(".civguard"))
        if not arguments.against:
            build_plainly(run["build"], plain, Path(scratch, "tools"))
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        rates = [
            (
                fuzz_rate(arguments.civguard, fuzzed, policy, arguments.seconds),
                fuzz_rate(arguments.against, plain, policy, arguments.seconds)
                if arguments.against
                else loop_rate(workloads, plain, arguments.seconds / 2),
            )
            for _ in range(arguments.rounds)
        ]
    ours, loop = (statistics.median(column) for column in zip(*rates))
    ratios = sorted(fuzzing / looping for fuzzing, looping in rates)
    print(f"civguard fuzz {ours:.0f} runs/s, {arguments.against or 'exec loop'} {loop:.1f} runs/s")
    print(f"ratio {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
