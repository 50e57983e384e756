"""Arithmetic on the hostile value, before and after its check."""

from dataclasses import dataclass

from draft import INT, INTEGERS, LONG, Draft, Range, Unfit, Value, common

OPERATORS = {"+": 4, "-": 4, "*": 3, "/": 2, "%": 1, "<<": 2, ">>": 2, "&": 1, "|": 1, "^": 1}
OPERATORS |= {"subtract from": 1, "negate": 1, "~": 1, "abs": 1, "convert": 6}
CAN_OVERFLOW = {"+", "-", "*", "<<", "subtract from", "negate", "abs"}


@dataclass(frozen=True)
class Step:
    operator: str
    operand: int
    # What its result is meant to lie in. Before a check, nothing is meant.
    result: Range | None = None


def any_step(draft: Draft) -> Step:
    operator = draft.weighted(OPERATORS)
    operands = {
        "*": (2, 3, 4, 8, 10, 12),
        "/": (2, 3, 4, 8, 10),
        "%": (7, 10, 16, 100, 256, 1000),
        "<<": (1, 2, 3, 4),
        ">>": (1, 2, 3, 4),
        "&": (0x0F, 0x3F, 0x7F, 0xFF, 0xFFF, 0xFFFF, ~1, ~3),
        "|": (1, 2, 3, 4),
        "subtract from": (8, 15, 32, 100, 255),
    }
    return Step(operator, draft.pick(*operands.get(operator, (1, 1, 1, 1, 2, 3, 4, 8, 16, 48))))


def step_into(draft: Draft, result: Range) -> tuple[Step, Range]:
    """A step, and the values that it takes into `result`."""
    step = any_step(draft)
    operator, operand = step.operator, step.operand
    low, high = result
    factor = 1 << operand if operator in ("<<", ">>") else operand
    # Setting or flipping low bits keeps a number in its aligned block.
    block = 1 << operand.bit_length()
    match operator:
        case "+":
            before = Range(low - operand, high - operand)
        case "-":
            before = Range(low + operand, high + operand)
        case "*":
            before = Range(-(-low // factor), high // factor)
        case "<<":
            before = Range(max(0, -(-low // factor)), high // factor)
        case "/" | ">>" if low >= 0:
            before = Range(low * factor, high * factor + factor - 1)
        case "%" if low <= 0 < high:
            operand, before = high + 1, Range(0, draft.pick(1000, 4095, 100_000))
        case "&" if low <= 0 < high:
            operand, before = draft.pick(high, ~1, ~3), Range(0, high)
        case "|" | "^":
            before = Range(-(-low // block) * block, (high + 1) // block * block - 1)
        case "subtract from":
            operand = high + max(low, 0)
            before = Range(operand - high, operand - low)
        case "negate":
            before = Range(-high, -low)
        case "~":
            before = Range(~high, ~low)
        case "abs" if low <= 0 < high:
            before = Range(-high, high)
        case "convert":
            before = result
        case _:
            raise Unfit
    if before.low >= before.high:
        raise Unfit
    return Step(operator, operand, result), before


def before_check(draft: Draft, value: Value) -> Value:
    step = any_step(draft)
    is_exposed = value.type.signed and (value.type.bits >= 32 or step.operator == "<<")
    if step.operator in CAN_OVERFLOW and is_exposed and not draft.slips("arithmetic before the check"):
        can_widen = value.type.bits < 64 and step.operator != "<<"
        value = value.cast(LONG if can_widen and draft.chance(0.5) else value.type.unsigned)
    return draft.variable(apply(draft, step, value))


def after_check(draft: Draft, step: Step, value: Value) -> Value:
    if step.operator in ("+", "-", "*", "%", "<<", "subtract from") and draft.slips("operand off by one"):
        step = Step(step.operator, step.operand + 1, step.result)
    return apply(draft, step, value)


def apply(draft: Draft, step: Step, value: Value) -> Value:
    """Writes the step as an expression, an assignment or a new variable."""
    operator, function = step.operator, draft.function
    draft.operations.append((operator, step.operand))
    draft.tags.append(f"arithmetic: {operator}")
    if operator == "convert":
        is_careful = step.result and not draft.slips("conversion to any type")
        type = draft.holder(step.result) if step.result and is_careful else draft.pick(*INTEGERS)
        return value.cast(type) if draft.chance(0.4) else draft.copy(value, type)

    fits = step.result is None or value.type.holds(step.result)
    in_place = value.is_variable and fits and draft.chance(0.45)
    if operator in ("negate", "~"):
        result = Value(f"{'~' if operator == '~' else '-'}{value}", value.type.promoted)
    elif operator == "abs":
        name, type = ("labs", LONG) if value.type.bits == 64 else ("abs", INT)
        by_hand = Value(f"{value} < 0 ? -{value} : {value}", value.type.promoted)
        result = by_hand if value.is_variable and draft.chance(0.3) else Value(f"{name}({value.text})", type)
    else:
        operand = draft.literal(step.operand, signed=value.type.signed)
        if operator == "&" and step.operand < 0:
            operand = Value(f"~{~step.operand}", INT)
        type = value.type.promoted if operator in ("<<", ">>") else common(value.type, operand.type)
        if operator == "subtract from":
            result = Value(f"{operand} - {value}", type)
        elif in_place and operator in ("+", "-") and step.operand == 1:
            function.add(draft.pick(f"{value}{operator * 2};", f"{operator * 2}{value};"))
            return value
        elif in_place and draft.chance(0.75):
            function.add(f"{value} {operator}= {operand.text};")
            return value
        else:
            result = Value(f"{value} {operator} {operand}", type)
    if in_place:
        function.add(f"{value} = {result.text};")
        return value
    return draft.copy(result) if draft.chance(0.4) else result
