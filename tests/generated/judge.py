"""Decides which cases misbehave, by running them under ASan and UBSan. It knows nothing of civguard's analysis.

Misbehaviour is an access or a pointer outside the array, signed overflow, a bad shift or division, an endless loop,
or an allocation of 2 GiB or more. Unsigned wrapping, narrowing and a deliberate stop are not. Assertions are compiled
out, as in a release build.

A case is vacuous if its checks let nothing through to the use, or one value alone. The attacker then has no say in what
happens there, so the case is left out.
"""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from generator import Case

HERE = Path(__file__).resolve().parent
BATCH = 100
MOST_ANCHORS = 4096
WIDTHS = 8, 16, 32, 64
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ENVIRONMENT = {
    "ASAN_OPTIONS": "symbolize=0:detect_leaks=0:malloc_context_size=0:quarantine_size_mb=1"
    ":detect_stack_use_after_return=0:print_legend=0",
    "UBSAN_OPTIONS": "symbolize=0",
}
VERDICT = re.compile(r"(.*?)^verdict (\d+) (\d+) (\d+) (\d+)\n", re.DOTALL | re.MULTILINE)
REPORT = re.compile(r"case_\d+\.c:\d+:\d+: runtime error: .*|runtime error: .*|AddressSanitizer: [\w-]+|judge: .*")
KINDS = {
    "division": "division",
    "shift": "shift",
    "signed overflow": "signed integer overflow|negation of",
    "allocation": "allocation of",
    "endless loop": "endless loop",
    "out of bounds": "out of bounds|AddressSanitizer|pointer|offset|insufficient space",
}


class Failure(Exception):
    """There is no verdict, because a tool failed."""


@dataclass(frozen=True)
class Fault:
    """The first misbehaviour that was found. Other inputs may cause worse."""

    kind: str
    report: str
    witness: list[int]


def preimages(operator: str, operand: int, result: int) -> list[int]:
    """Values that the operation takes to `result` or next to it, also by wrapping."""
    match operator:
        case "+":
            return [result - operand]
        case "-":
            return [result + operand]
        case "subtract from":
            return [operand - result]
        case "*" | "<<":
            factor = operand if operator == "*" else 1 << operand
            return [(result + wrap) // factor for wrap in (0, 1 << 32, 1 << 64)]
        case "/":
            return [result * operand]
        case ">>":
            return [result << operand]
        case "^":
            return [result ^ operand]
        case "negate" | "abs" | "~":
            return [-result]
    return []


def anchors(case: Case) -> list[int]:
    """The limits of the types, the case's constants, and the inputs that its arithmetic turns into one of those."""
    found = {0, *case.constants, *(-it for it in case.constants)}
    found |= {it for bits in WIDTHS for it in (1 << bits, 1 << (bits - 1), -1 << (bits - 1))}
    for operator, operand in reversed(case.operations):
        found |= {it for result in found for it in preimages(operator, operand, result)}
    distinct = list(dict.fromkeys(it % (1 << 64) for it in sorted(found, key=lambda it: (abs(it), it))))
    # Pairs cost the square of this. What is dropped is spread over all magnitudes.
    most = MOST_ANCHORS if len(case.inputs) == 1 else 200
    return distinct[:: -(-len(distinct) // most)]


def compiler() -> str:
    """GCC rewrites some arithmetic even at -O0, before UBSan sees the overflow in it."""
    for name in [os.environ["CLANG"]] if os.environ.get("CLANG") else ["clang-19", "clang"]:
        if path := shutil.which(name):
            return path
    raise Failure("the judge needs Clang with its sanitizers; install it, or name it in CLANG")


def execute(*command: str | Path, input: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=input, env=env, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise Failure(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stderr


def fault_in(case: Case, output: str, inputs: list[int]) -> Fault:
    report = REPORT.search(output)
    kind = report and next((kind for kind, words in KINDS.items() if re.search(words, report[0])), None)
    if not report or not kind:
        raise Failure(f"{case.file} stopped for an unknown reason:\n{output}\n{case.source}")
    witness = [(it - type.range.low) % (1 << type.bits) + type.range.low for it, type in zip(inputs, case.inputs)]
    return Fault(kind, re.sub("0x[0-9a-f]+", "an address", report[0]), witness)


def judge_batch(cases: list[Case], project: Path, folder: Path) -> dict[int, Fault | None]:
    program = folder / f"from_{cases[0].number}"
    parts = ['#include "common.h"\n#include "driver.h"\n', *(f'#line 1 "{it.file}"\n{it.program}' for it in cases)]
    table = "".join(f"{{{it.number}, run_{it.number}}}, " for it in cases)
    parts.append(f"const struct judge_case judge_cases[] = {{{table}{{0}}}};\n")
    program.with_suffix(".c").write_text("".join(parts))
    flags = ["-O0", "-w", "-DNDEBUG", *SANITIZERS, f"-I{project}", f"-I{HERE}"]
    execute(compiler(), *flags, program.with_suffix(".c"), folder / "driver.o", "-o", program)

    rows = [[len(it.inputs), *(type.bits for type in it.inputs), len(near := anchors(it)), *near] for it in cases]
    plan = "".join(" ".join(map(str, it)) + "\n" for it in rows)
    program.with_suffix(".in").write_text(plan)
    verdicts = VERDICT.findall(execute(program, input=plan, env=ENVIRONMENT))
    if [int(it[1]) for it in verdicts] != [it.number for it in cases]:
        raise Failure(f"{program} did not judge each of its cases")
    return {
        case.number: fault_in(case, output, [int(it) for it in inputs]) if status != "0" else None
        for case, (output, _, status, *inputs) in zip(cases, verdicts)
        if "judge: vacuous" not in output
    }


def judge(cases: list[Case], project: Path, folder: Path) -> dict[int, Fault | None]:
    """The fault, if any, of each case that is not vacuous. `project` has the headers; `folder` gets the programs."""
    execute(compiler(), "-O2", "-c", HERE / "driver.c", "-o", folder / "driver.o")
    batches = [cases[at : at + BATCH] for at in range(0, len(cases), BATCH)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda it: judge_batch(it, project, folder), batches)
        return {number: fault for faults in results for number, fault in faults.items()}
