"""A case while it is being written: C's integer types, functions, names and literals.

Its text can hold marks such as `@access{table[n]}`. They tell the judge which value reaches the use, which array is
meant and where it is touched. civguard gets the text without them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def within(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), min(self.high, other.high))


@dataclass(frozen=True)
class Integer:
    name: str
    bits: int
    signed: bool

    @property
    def range(self) -> Range:
        half = 1 << (self.bits - 1)
        return Range(-half, half - 1) if self.signed else Range(0, 2 * half - 1)

    @property
    def promoted(self) -> "Integer":
        return self if self.bits >= 32 else INT

    @property
    def unsigned(self) -> "Integer":
        """The unsigned type of its promoted width."""
        return SIZE if self.bits == 64 else UNSIGNED

    def holds(self, values: Range) -> bool:
        return values.within(self.range) == values


SPELLINGS = {
    (8, True): ["signed char", "int8_t"],
    (8, False): ["unsigned char", "uint8_t"],
    (16, True): ["short", "int16_t"],
    (16, False): ["unsigned short", "uint16_t"],
    (32, True): ["int", "int", "int", "int", "int32_t"],
    (32, False): ["unsigned", "unsigned int", "uint32_t"],
    (64, True): ["long", "long long", "int64_t", "ssize_t"],
    (64, False): ["size_t", "size_t", "unsigned long", "uint64_t"],
}
INTEGERS = [Integer(name, *shape) for shape, names in SPELLINGS.items() for name in names]
INT, UNSIGNED = Integer("int", 32, True), Integer("unsigned", 32, False)
LONG, SIZE = Integer("long", 64, True), Integer("size_t", 64, False)


def common(left: Integer, right: Integer) -> Integer:
    """The usual arithmetic conversions."""
    return max(left.promoted, right.promoted, key=lambda it: (it.bits, not it.signed))


@dataclass(frozen=True)
class Value:
    text: str
    type: Integer
    is_variable: bool = False

    def __str__(self) -> str:
        """As an operand."""
        outermost, count = self.text, 1
        while count:
            outermost, count = re.subn(r"\([^()]*\)", "", outermost)
        return f"({self.text})" if " " in outermost or re.match(r"-(?!\d)", outermost) else self.text

    def cast(self, to: Integer) -> "Value":
        return Value(f"({to.name}){self}", to)


@dataclass
class Function:
    """Each fails by returning -1. Blocks can stay open, so that the rest is written inside an `if`."""

    name: str
    result: str = "long"
    is_static: bool = True
    parameters: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    depth: int = 1

    def fresh(self, name: str) -> str:
        name = next(it for it in [name, *(f"{name}{n}" for n in range(2, 99))] if it not in self.names)
        self.names.add(name)
        return name

    def local(self, name: str, type: Integer, initial: str = "") -> Value:
        name = self.fresh(name)
        self.declarations.append(f"{type.name} {name}{initial and ' = ' + initial};")
        return Value(name, type, is_variable=True)

    def parameter(self, name: str, type: Integer) -> Value:
        name = self.fresh(name)
        self.parameters.append(f"{type.name} {name}")
        return Value(name, type, is_variable=True)

    def add(self, *lines: str) -> None:
        for line in lines:
            self.depth -= line.startswith("}")
            self.lines.append("    " * self.depth + line)
            self.depth += line.endswith("{")

    def when(self, condition: str, statement: str) -> None:
        self.add(f"if ({condition})", f"    {statement}")

    @property
    def can_fail(self) -> bool:
        return self.depth > 1 or any(re.search("return -1;|goto fail;|REQUIRE", it) for it in self.lines)

    def finish(self, result: str) -> None:
        self.add(f"return {result};")
        is_nested = self.depth > 1
        self.add(*"}" * (self.depth - 1))
        if any("goto fail;" in it for it in self.lines):
            self.lines.append("fail:")
        if is_nested or self.lines[-1] == "fail:":
            self.add("return -1;")

    def __str__(self) -> str:
        head = f"{'static ' * self.is_static}{self.result} {self.name}({', '.join(self.parameters) or 'void'})"
        declarations = [f"    {it}" for it in self.declarations] + [""] * bool(self.declarations)
        return "\n".join([head, "{", *declarations, *self.lines, "}"])


class Unfit(Exception):
    """The choices so far do not go together, and the case starts again."""


class Draft:
    """Writers aim at sound code, and ask `slips` wherever they could make a mistake. One of those may be taken."""

    def __init__(self, number: int, random: Random, slip: int | None) -> None:
        self.number, self.random = number, random
        self.slip, self.chances_to_slip = slip, 0
        self.tags: list[str] = []
        self.file_scope: list[str] = []
        self.names: set[str] = set()
        self.function = Function(self.name("handle"), is_static=False)
        self.functions = [self.function]
        # The `sizeof` expressions in scope, by their value.
        self.sizes: dict[int, list[str]] = {}
        # For the judge: the library's side, the statement that runs the case, and what its inputs are derived from.
        self.stubs: list[str] = []
        self.run = f"{self.function.name}();"
        self.settings: list[str] = []
        self.inputs: list[Integer] = []
        self.constants: set[int] = set()
        self.operations: list[tuple[str, int]] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: T) -> T:
        if not choices:
            raise Unfit
        return self.random.choice(choices)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def style(self, topic: str, weights: Mapping[str, float]) -> str:
        choice = self.weighted(weights)
        self.tags.append(f"{topic}: {choice}")
        return choice

    def slips(self, mistake: str, weight: int = 2) -> bool:
        first = self.chances_to_slip
        self.chances_to_slip += weight
        is_taken = self.slip is not None and first <= self.slip < self.chances_to_slip
        if is_taken:
            self.tags.append(f"slip: {mistake}")
        return is_taken

    def name(self, stem: str) -> str:
        """A name that no other case has, since all are linked together, and civguard follows fields by their type."""
        name = next(it for tail in ["", *"bcdefghijk"] if (it := f"{stem}_{self.number}{tail}") not in self.names)
        self.names.add(name)
        return name

    def helper(self, stem: str, result: str) -> Function:
        self.functions.insert(0, Function(self.name(stem), result))
        return self.functions[0]

    def holder(self, values: Range) -> Integer:
        return self.pick(*(it for it in INTEGERS if it.holds(values)))

    def narrower(self, type: Integer) -> Integer:
        """For the narrowest types, one of the other sign."""
        fewer_bits = [it for it in INTEGERS if it.bits < type.bits]
        return self.pick(*fewer_bits or [it for it in INTEGERS if it.bits == 8 and it.signed != type.signed])

    def literal(self, number: int, signed: bool = False) -> Value:
        """One of the ways to write a number. `signed` rules out those that would make a comparison unsigned."""
        self.constants.add(number)
        if abs(number) >= 1 << 31:
            return Value(f"{number}L", LONG) if number < 1 << 63 else Value(f"{number:#x}UL", SIZE)
        if number <= 1:
            return Value(str(number), INT)
        sizes = self.sizes.get(number, []) + [f"{it} - 1" for it in self.sizes.get(number + 1, [])]
        if sizes and self.chance(0.5):
            size = Value(self.pick(*sizes), SIZE)
            return size.cast(INT) if signed or self.chance(0.15) else size
        form = self.weighted({"decimal": 12, "hex": 2, "L": 1, "name": 2} | ({} if signed else {"u": 2, "UL": 1}))
        if form == "name":
            name = self.name("LIMIT")
            forms = f"#define {name} {number}", f"enum {{ {name} = {number} }};", f"static const int {name} = {number};"
            self.file_scope.append(self.pick(*forms))
            return Value(name, INT)
        if form in ("decimal", "hex"):
            return Value(hex(number) if form == "hex" else str(number), INT)
        return Value(f"{number}{form}", {"L": LONG, "u": UNSIGNED, "UL": SIZE}[form])

    def copy(self, value: Value, type: Integer | None = None) -> Value:
        variable = self.function.local(self.pick("n", "k", "pos", "val", "num", "tmp"), type or value.type)
        is_cast = variable.type != value.type and self.chance(0.4)
        self.function.add(f"{variable} = {(value.cast(variable.type) if is_cast else value).text};")
        return variable

    def variable(self, value: Value) -> Value:
        return value if value.is_variable else self.copy(value)

    def record(self, value: Value) -> None:
        """Stores a value that the use will not get, so that the code which computed it is not dead."""
        name = self.name("last")
        self.file_scope.append(f"{value.type.name} {name};")
        self.function.add(f"{name} = {value.text};")

    def text(self) -> str:
        return "\n\n".join(["\n".join(self.file_scope), *map(str, self.functions)]) + "\n"
