"""Writes a case from a seed and a number: a hostile integer, arithmetic, a check, more arithmetic and a use.

A case is planned from the use backwards, so that the check admits just what is safe. Most cases are then written again
with one slip. None of this decides whether a case is sound: a slip can be harmless, and a plan can be wrong.
"""

import re
from dataclasses import dataclass
from random import Random

from arithmetic import Step, after_check, any_step, apply, before_check, step_into
from checks import bound, nonzero
from draft import INTEGERS, Draft, Integer, Unfit
from pairs import write_pair
from routes import hand_over, receive
from uses import any_use

SHARE_OF_PAIRS = 0.12
SHARE_WITH_SLIP = 0.7
MARK = re.compile(r"@(\w+)\{([^{}]*)\}")
MARK_ON_ITS_OWN_LINE = re.compile(r"^ *@(\w+)\{([^{}]*)\}\n", re.MULTILINE)

HEADER = """\
#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "civguard.h"

#define TRUE 1
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define unlikely(x) __builtin_expect(!!(x), 0)
#define REQUIRE(x) do { if (!(x)) return -1; } while (0)
"""


@dataclass(frozen=True)
class Case:
    number: int
    # What civguard reads.
    source: str
    # The same lines with the judge's marks, and then the library's side and `run_<number>`.
    program: str
    inputs: list[Integer]
    constants: set[int]
    operations: list[tuple[str, int]]
    tags: list[str]

    @property
    def file(self) -> str:
        return f"case_{self.number}.c"


def write_single(draft: Draft) -> None:
    route = draft.style("route", {"direct": 6, "callee": 1.5, "wrapper": 1.5, "global": 1})
    is_moved_first = route != "direct" and draft.chance(0.35)
    is_moved_last = route != "direct" and not is_moved_first
    use = any_use(draft, is_beside_check=not is_moved_last)
    wanted = use.safe
    steps: list[Step] = []
    for _ in range(draft.weighted({0: 5, 1: 4, 2: 2, 3: 0.5})):
        step, wanted = step_into(draft, wanted)
        steps.insert(0, step)

    # A local array may not be in scope until the value has moved.
    sizes, draft.sizes = draft.sizes, {}
    (value,) = receive(draft, ("raw", draft.pick(*INTEGERS)))
    for _ in range(draft.weighted({0: 6, 1: 3, 2: 1})):
        value = before_check(draft, value)
    if is_moved_first:
        value = draft.variable(hand_over(draft, route, value, None))
    draft.sizes = sizes
    if use.is_divisor and not steps and draft.chance(0.7):
        value, known = nonzero(draft, value), None
    else:
        value, known = bound(draft, value, wanted), wanted
    if draft.slips("changed after the check", 4):
        value = apply(draft, any_step(draft), value)
    elif value.is_variable and draft.slips("fetched again", 1):
        draft.record(value)
        draft.function.add(f"{value} = {receive(draft, ('again', value.type))[0]};")
    if is_moved_last:
        value = hand_over(draft, route, value, known)
    for step in steps:
        value = after_check(draft, step, value)
    draft.function.add(f"@value{{{value.text}}}")
    use.write(value)


def generate(seed: int, number: int) -> Case:
    """A case does not depend on how many there are, so a short run is the start of a long one."""
    random = Random(f"{seed} {number}")
    writer = write_pair if random.random() < SHARE_OF_PAIRS else write_single
    has_slip = random.random() < SHARE_WITH_SLIP
    while True:
        choices = random.getrandbits(64)
        try:
            writer(draft := Draft(number, Random(choices), slip=None))
            if has_slip:
                writer(draft := Draft(number, Random(choices), slip=random.randrange(draft.chances_to_slip)))
        except Unfit:
            continue
        return finished(draft)


def finished(draft: Draft) -> Case:
    tags = list(dict.fromkeys(draft.tags))
    text = f'/* {"; ".join(tags)} */\n#include "common.h"\n\n{draft.text()}'
    source = MARK.sub(r"\2", MARK_ON_ITS_OWN_LINE.sub("", text))
    marked = MARK.sub(r"judge_\1(\2)", MARK_ON_ITS_OWN_LINE.sub(r"judge_\1(\2);", text))
    loops = "".join(f"for ({it} = 0; {it} < 2; {it}++) " for it in draft.settings)
    program = [marked.replace('#include "common.h"', ""), *draft.stubs]
    program.append(f"void run_{draft.number}(void) {{ {loops}JUDGE_RUN({draft.run}) }}\n")
    return Case(draft.number, source, "\n".join(program), draft.inputs, draft.constants, draft.operations, tags)
