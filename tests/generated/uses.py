"""What the value is used for. A use is chosen first, since it says which values are safe, and is written last."""

from collections.abc import Callable
from dataclasses import dataclass

from draft import INT, LONG, Draft, Range, Value

ELEMENTS = {"char": 1, "unsigned char": 1, "short": 2, "int": 4, "uint32_t": 4, "long": 8}
LENGTHS = 4, 8, 10, 16, 16, 20, 24, 32, 32, 50, 64, 64, 100, 128, 200, 256, 256, 300


@dataclass(frozen=True)
class Use:
    safe: Range
    # Writes the use and the end of its function.
    write: Callable[[Value], None]
    is_divisor: bool = False


class Array:
    """`length` elements can be reached through it, and `skipped` more lie before an offset pointer."""

    def __init__(self, draft: Draft, element: str | None = None, is_plain: bool = False) -> None:
        self.draft = draft
        self.element = element or draft.pick(*ELEMENTS)
        self.storage = draft.style("array", {"global": 4, "local": 3, "field": 2, "heap": 2})
        self.via = "name" if is_plain else draft.style("via", {"name": 7, "alias": 1, "offset": 1, "parameter": 1})
        self.length = draft.pick(*LENGTHS)
        self.skipped = draft.pick(1, 2, 4, 8) if self.via == "offset" else 0
        self.total = self.length + self.skipped
        if self.skipped and draft.slips("offset forgotten", 8):
            self.total = self.length = self.length + self.skipped
        draft.constants |= {self.total, self.length, self.total * ELEMENTS[self.element]}
        self.name = "buf"
        if self.storage == "global":
            self.name = draft.name("table")
            draft.file_scope.append(f"static {self.element} {self.name}[{self.total}];")
        elif self.storage == "field":
            state = draft.name("state")
            fields = f"int id; {self.element} slots[{self.total}]; long spare[8];"
            draft.file_scope.append(f"static struct {state} {{ {fields} }} {state};")
            self.name = f"{state}.slots"

    def offer_sizes(self, is_in_same_function: bool) -> None:
        if self.storage in ("global", "field") or self.storage == "local" and is_in_same_function:
            name = self.name
            sizes = [f"ARRAY_SIZE({name})", f"sizeof({name}) / sizeof({name}[0])"]
            if ELEMENTS[self.element] == 1 or self.draft.slips("bytes for elements", 1):
                sizes = [f"sizeof({name})"]
            self.draft.sizes = {self.total: sizes}

    def open(self, *values: Value) -> tuple[str, list[Value]]:
        """Declares or allocates it. Returns its name and the values, as the function that uses them knows them."""
        draft, name, element = self.draft, self.name, self.element
        function = self.owner = draft.function
        if self.storage == "local":
            function.declarations.append(f"{element} {name}[{self.total}] = {{0}};")
        elif self.storage == "heap":
            function.declarations.append(f"{element} *{name};")
            calls = f"malloc({self.total} * sizeof(*{name}))", f"calloc({self.total}, sizeof({element}))"
            function.add(f"{name} = {draft.pick(*calls)};")
            function.when(f"!{name}", "return -1;")
        function.add(f"@array{{{name}, {self.total}}}")
        if self.via in ("alias", "offset"):
            function.declarations.append(f"{element} *base;")
            starts = (f"{name} + {self.skipped}", f"&{name}[{self.skipped}]") if self.skipped else (name, f"&{name}[0]")
            function.add(f"base = {draft.pick(*starts)};")
            return "base", list(values)
        if self.via == "parameter":
            callee = draft.function = draft.helper("update", "long")
            callee.parameters.append(f"{element} *items")
            self.call = f"{callee.name}({', '.join([name, *(it.text for it in values)])})"
            return "items", [callee.parameter("n", it.type) for it in values]
        return name, list(values)

    def close(self, result: str = "0") -> None:
        if self.via == "parameter":
            self.draft.function.finish(result)
            result = self.call
        if self.storage == "heap":
            if self.via == "parameter":
                result = self.owner.local("rc", LONG).text
                self.owner.add(f"{result} = {self.call};")
            self.owner.add(f"free({self.name});")
        self.owner.finish(result)

    def finish_with(self, place: str, head: str = "", tail: str = "}", result: str = "0") -> None:
        """Reads or writes the place, in a loop if there is a `head`, and ends the function."""
        function = self.draft.function
        if self.storage == "heap" or result != "0" or self.draft.chance(0.6):
            statement = f"@access{{{place}}} = {self.draft.pick(0, 1)};"
        else:
            result = function.local("total", LONG, "0").text
            statement = f"{result} += @access{{{place}}};"
        function.add(*[head, statement, tail] if head else [statement])
        self.close(result)

    def transfer(self, start: str, count: Value) -> None:
        """Writes a call of the C library that covers `count` elements."""
        draft, width = self.draft, ELEMENTS[self.element]
        size = count.text if width == 1 else f"{count} * sizeof({self.element})"
        draft.operations.append(("*", width))
        callees = {"memcpy": 3, "memcpy from it": 1, "memmove": 1, "memset": 2}
        callee = draft.style("call", callees | ({"strncpy": 3} if self.element == "char" else {}))
        other = draft.name("scratch")
        if callee != "memset":
            draft.file_scope.append(f"static char {other}[4096];")
        arguments = {"memset": f"{start}, 0", "memcpy from it": f"{other}, {start}"}.get(callee, f"{start}, {other}")
        draft.function.add(f"@bytes{{{start}, {size}}}", f"{callee.split()[0]}({arguments}, {size});")


def index(draft: Draft, array: Array) -> Use:
    def write(value: Value) -> None:
        name, (value,) = array.open(value)
        places: dict[str, float] = {f"{name}[{value.text}]": 10, f"*({name} + {value})": 1}
        if value.is_variable:
            places[f"{name}[{value}++]"] = 0.5
        place = draft.weighted(places)
        if value.is_variable and draft.slips("incremented in the index", 1):
            place = f"{name}[++{value}]"
        elif draft.chance(0.08):
            draft.function.declarations.append(f"{array.element} *slot;")
            draft.function.add(f"slot = &{name}[{value.text}];")
            place = "*slot"
        array.finish_with(place, result=value.text if place.endswith("++]") else "0")

    return Use(Range(-array.skipped if draft.chance(0.3) else 0, array.length - 1), write)


def length(draft: Draft, array: Array) -> Use:
    is_terminated = array.element == "char" and draft.chance(0.3)

    def write(value: Value) -> None:
        name, (value,) = array.open(value)
        array.transfer(name, value)
        if is_terminated:
            draft.function.add(f"@access{{{name}[{value.text}]}} = '\\0';")
        array.close()

    keeps_room = is_terminated and not draft.slips("no room for the NUL", 8)
    return Use(Range(0, array.length - keeps_room), write)


def loop(draft: Draft, array: Array) -> Use:
    form = draft.style("loop", {"<": 5, "<=": 2, "!=": 1, "while (n--)": 2, "downwards": 1, "do": 0.5, "pointer": 2})
    is_inclusive = form == "<=" and not draft.slips("<= for <", 8)
    safe = Range(int(form == "do" and not draft.slips("zero passes", 8)), array.length - is_inclusive)

    def write(value: Value) -> None:
        name, (value,) = array.open(value)
        function, tail = draft.function, "}"
        if form in ("while (n--)", "do"):
            value = draft.variable(value)
        if form == "pointer" or form in ("while (n--)", "do") and draft.chance(0.5):
            function.declarations.append(f"{array.element} *p;")
            if form == "pointer":
                function.declarations.append(f"{array.element} *end;")
                function.add(f"end = @pointer{{{name} + {value}}};")
                head, place = f"for (p = {name}; p {draft.pick('<', '!=')} end; p++) {{", "*p"
            else:
                function.add(f"p = {name};")
                place = "*p++"
        elif form in ("while (n--)", "do"):
            place = f"{name}[{value}{' - 1' * (form == 'do')}]"
        else:
            is_narrow = draft.slips("narrow counter", 1)
            type = draft.narrower(INT) if is_narrow else draft.pick(INT, value.type.promoted, value.type.unsigned)
            i = function.local("i", type)
            head, place = f"for ({i} = 0; {i} {form} {value}; {i}++) {{", f"{name}[{i}]"
            if form == "downwards":
                head, place = f"for ({i} = {value.text}; {i} > 0; {i}--) {{", f"{name}[{i} - 1]"
        if form == "while (n--)":
            head = f"while ({value}--{draft.pick('', '', ' > 0')}) {{"
        elif form == "do":
            head, tail = "do {", f"}} while (--{value});"
        array.finish_with(place, head, tail)

    return Use(safe, write)


def allocation(draft: Draft) -> Use:
    """The value sizes a block, so it needs a limit, and what is written there has to fit."""
    form = draft.style("block", {"filled": 2, "cleared": 1, "terminated": 2, "fixed header": 2})
    element = "char" if form == "terminated" else draft.pick(*ELEMENTS)
    header = draft.pick(1, 2, 3) if form == "fixed header" else 0
    draft.constants.add(header)

    def write(value: Value) -> None:
        function, value = draft.function, draft.variable(value)
        has_room = form == "terminated" and not draft.slips("no room for the NUL", 8)
        count = Value(f"{value} + 1", value.type.promoted) if has_room else value
        size = count.text if ELEMENTS[element] == 1 else f"{count} * sizeof(*buf)"
        draft.operations.append(("*", ELEMENTS[element]))
        function.declarations.append(f"{element} *buf;")
        function.add(
            f"buf = {draft.pick(f'malloc({size})', f'malloc({size})', f'calloc({count.text}, sizeof(*buf))')};"
        )
        function.when("!buf", "return -1;")
        if form == "filled":
            i, operator = function.local("i", value.type.promoted), "<=" if draft.slips("<= for <", 8) else "<"
            function.add(f"for ({i} = 0; {i} {operator} {value}; {i}++) {{", f"@access{{buf[{i}]}} = 1;", "}")
        elif form == "cleared":
            function.add(f"@bytes{{buf, {size}}}", f"memset(buf, 0, {size});")
        else:
            function.add(f"@access{{buf[{header - 1 if header else value}]}} = 0;")
        function.add("free(buf);")
        function.finish("0")

    return Use(Range(header, draft.pick(*LENGTHS)), write)


def pointer_offset(draft: Draft, array: Array) -> Use:
    """A pointer is moved by the value, and a fixed number of elements are used from there."""
    count = draft.pick(1, 2, 3)

    def write(value: Value) -> None:
        name, (value,) = array.open(value)
        function = draft.function
        function.declarations.append(f"{array.element} *p;")
        function.add(*draft.pick([f"p = {name} + {value};"], [f"p = {name};", f"p += {value.text};"]))
        if draft.chance(0.4):
            array.transfer("p", Value(str(count), INT))
            array.close()
        else:
            array.finish_with(f"p[{count - 1}]" if count > 1 else "*p")

    room = 1 if count > 1 and draft.slips("no room for the rest", 6) else count
    return Use(Range(0, array.length - room), write)


def divisor(draft: Draft) -> Use:
    def write(value: Value) -> None:
        draft.function.finish(f"{draft.pick('1000', '4096', '86400L', '65536u')} {draft.pick('/', '%')} {value}")

    return Use(Range(1, draft.pick(10, 60, 100, 255, 256, 1000, 65536)), write, is_divisor=True)


def shift_count(draft: Draft) -> Use:
    shifts = {"1 <<": 30, "1u <<": 31, "1UL <<": 63, "1L <<": 62, "0xff <<": 23, "0xffffffffu >>": 31, "~0ULL >>": 63}
    shift = draft.pick(*shifts)
    high = draft.pick(31, 32, 63, 64) if draft.slips("another type's width", 4) else shifts[shift]
    draft.constants.add(shifts[shift])
    return Use(Range(0, high), lambda value: draft.function.finish(f"{shift} {value}"))


def any_use(draft: Draft, is_beside_check: bool) -> Use:
    weights = {"index": 7, "length": 4, "loop": 4, "offset": 2, "allocation": 2.5, "divisor": 1.5, "shift count": 1.5}
    kind = draft.style("use", weights)
    if without_array := {"allocation": allocation, "divisor": divisor, "shift count": shift_count}.get(kind):
        return without_array(draft)
    array = Array(draft, "char" if kind == "length" and draft.chance(0.6) else None)
    array.offer_sizes(is_beside_check)
    return {"index": index, "length": length, "loop": loop, "offset": pointer_offset}[kind](draft, array)
