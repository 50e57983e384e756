"""Cases with two hostile integers, which are safe only together."""

from checks import Test, at_least, at_most, bound, enforce, refuse
from draft import INTEGERS, LONG, SIZE, Draft, Range, Value, common
from routes import receive, to_callee
from uses import Array


def receive_two(draft: Draft, first: str, second: str) -> list[Value]:
    type = draft.pick(*INTEGERS)
    return receive(draft, (first, type), (second, type if draft.chance(0.7) else draft.pick(*INTEGERS)))


def not_negative(draft: Draft, *values: Value) -> list[Test]:
    return [at_least(draft, it, 0) for it in values if it.type.signed and not draft.slips("no lower bound", 3)]


def open_array(draft: Draft, array: Array, *values: Value) -> tuple[str, list[Value]]:
    draft.function.add(f"@value{{{values[0].text}}}")
    is_moved = array.storage != "local" and draft.chance(0.2)
    return array.open(*to_callee(draft, list(values), None) if is_moved else values)


def offset_and_length(draft: Draft, array: Array) -> None:
    offset, count = receive_two(draft, "off", "len")
    room, tests = array.length, not_negative(draft, offset, count)
    match draft.style("test", {"what is left": 3, "each and the sum": 2, "wider sum": 2, "sum": 2, "halves": 2}):
        case "what is left":
            first, second = draft.pick((offset, count), (count, offset))
            if not draft.slips("what is left can wrap", 6):
                tests.append(at_most(draft, first, room))
            left = draft.literal(room + draft.slips("upper bound off by one", 4))
            tests.append(refuse(draft, second, ">", f"{left} - {first}"))
        case "halves":
            part = room if draft.slips("each against the whole", 8) else room // 2
            tests += [at_most(draft, offset, room // 2), at_most(draft, count, part)]
        case form:
            if form == "each and the sum":
                tests += [at_most(draft, offset, room), at_most(draft, count, room)]
            first = offset.cast(draft.pick(LONG, SIZE)) if form == "wider sum" else offset
            end = Value(f"{first} + {count}", common(first.type, count.type))
            if form == "sum" and draft.chance(0.4):
                end = draft.copy(end, draft.pick(end.type, offset.type))
            tests.append(at_most(draft, end, room))
    enforce(draft, tests)
    name, (offset, count) = open_array(draft, array, offset, count)
    if draft.chance(0.7):
        array.transfer(draft.pick(f"{name} + {offset}", f"&{name}[{offset}]"), count)
        array.close()
    else:
        i = draft.function.local("i", count.type.promoted)
        array.finish_with(f"{name}[{offset} + {i}]", f"for ({i} = 0; {i} < {count}; {i}++) {{")


def start_and_end(draft: Draft, array: Array) -> None:
    start, end = receive_two(draft, "start", "stop")
    tests = not_negative(draft, start, end) + [at_most(draft, end, array.length)]
    is_unordered = draft.slips("order not tested", 8)
    enforce(draft, [*tests, at_most(draft, start, array.length) if is_unordered else refuse(draft, start, ">", end)])
    name, (start, end) = open_array(draft, array, start, end)
    if draft.chance(0.5):
        array.transfer(f"{name} + {start}", Value(f"{end} - {start}", common(start.type, end.type)))
        array.close()
    else:
        i = draft.function.local("i", common(start.type, end.type))
        array.finish_with(f"{name}[{i}]", f"for ({i} = {start}; {i} {draft.pick('<', '!=')} {end}; {i}++) {{")


def index_and_count(draft: Draft, array: Array) -> None:
    at, count = receive_two(draft, "idx", "count")
    if not draft.slips("the attacker chooses the bound", 10):
        count = draft.variable(bound(draft, count, Range(0, array.length)))
    operator = ">" if draft.slips("upper bound off by one", 5) else ">="
    enforce(draft, [*not_negative(draft, at), refuse(draft, at, operator, count)])
    name, (at,) = open_array(draft, array, at)
    array.finish_with(f"{name}[{at}]")


def row_and_column(draft: Draft, array: Array) -> None:
    row, column = receive_two(draft, "row", "col")
    width = draft.pick(*(it for it in (2, 4, 5, 8, 10) if 2 * it <= array.length))
    row = draft.variable(bound(draft, row, Range(0, array.length // width - 1)))
    column = bound(draft, column, Range(0, width - 1))
    name, (row, column) = open_array(draft, array, row, column)
    draft.operations.append(("*", width))
    array.finish_with(f"{name}[{row} * {width} + {column}]")


def count_and_size(draft: Draft, array: Array) -> None:
    count, size = receive_two(draft, "count", "size")
    tests = not_negative(draft, count, size)
    form = draft.style("test", {"quotient": 1, "each and the product": 1, "wider product": 1, "product": 1})
    if form == "quotient":
        tests += [] if draft.slips("zero passes", 4) else [refuse(draft, size, "==", 0)]
        tests.append(refuse(draft, count, ">", f"{draft.literal(array.length)} / {size}"))
    else:
        if form == "each and the product":
            tests += [at_most(draft, count, array.length), at_most(draft, size, array.length)]
        first = count.cast(SIZE) if form == "wider product" else count
        tests.append(at_most(draft, Value(f"{first} * {size}", common(first.type, size.type)), array.length))
    enforce(draft, tests)
    name, (count, size) = open_array(draft, array, count, size)
    array.transfer(name, Value(f"{count.cast(SIZE) if draft.chance(0.5) else count} * {size}", SIZE))
    array.close()


def quotient(draft: Draft) -> None:
    dividend, divisor = receive_two(draft, "sum", "count")
    operator = "==" if draft.slips("-1 passes", 10) else "<" if draft.slips("zero passes", 4) else "<="
    enforce(draft, [refuse(draft, divisor, operator, 0)])
    draft.function.add(f"@value{{{divisor}}}")
    draft.function.finish(f"{dividend} {draft.pick('/', '%')} {divisor}")


def write_pair(draft: Draft) -> None:
    writers = {
        "offset and length": offset_and_length,
        "start and end": start_and_end,
        "index and count": index_and_count,
        "row and column": row_and_column,
        "count and size": count_and_size,
    }
    kind = draft.style("pair", dict.fromkeys([*writers, "quotient"], 1.0) | {"offset and length": 5, "quotient": 0.5})
    if kind == "quotient":
        quotient(draft)
        return
    array = Array(draft, "char" if draft.chance(0.7) else None, is_plain=draft.chance(0.7))
    array.offer_sizes(is_in_same_function=True)
    writers[kind](draft, array)
