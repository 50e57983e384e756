"""Checks that keep a value in a range, in the forms that maintainers write, and their near misses."""

from dataclasses import dataclass

from draft import INT, INTEGERS, LONG, SIZE, Draft, Function, Range, Unfit, Value

OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@dataclass(frozen=True)
class Test:
    """One condition, written both ways."""

    bad: str
    good: str


def refuse(draft: Draft, left: object, operator: str, right: object) -> Test:
    if draft.chance(0.08):
        left, operator, right = right, MIRRORED[operator], left
    return Test(f"{left} {operator} {right}", f"{left} {OPPOSITE[operator]} {right}")


def at_most(draft: Draft, value: Value, high: int, signed: bool = False) -> Test:
    high += draft.slips("upper bound off by one", 5)
    if draft.slips("loose bound", 1):
        high = abs(high) * draft.pick(2, 4, 8)
    if draft.chance(0.7 if high + 1 in draft.sizes else 0.4):
        return refuse(draft, value, ">=", draft.literal(high + 1, signed))
    return refuse(draft, value, ">", draft.literal(high, signed))


def at_least(draft: Draft, value: Value, low: int) -> Test:
    low -= draft.slips("lower bound off by one")
    if low == 1 and not value.type.signed and draft.chance(0.6):
        return refuse(draft, value, "==", 0)
    if draft.chance(0.5 if low == 1 else 0.1):
        return refuse(draft, value, "<=", draft.literal(low - 1, signed=True))
    return refuse(draft, value, "<", draft.literal(low, signed=True))


def range_tests(draft: Draft, value: Value, wanted: Range) -> list[Test]:
    low, high = wanted
    type = value.type
    forms: dict[str, float] = {"bounds": 14, "is_in_domain": 2, "cast of it": 1}
    if low >= 0:
        forms |= {"unsigned": 2, "sum": 2, "product": 2, "quotient": 0.5}
    if low == 0 and high & (high + 1) == 0:
        forms["high bits"] = 2
    if low == -high:
        forms["abs"] = 8
    form = draft.style("test", forms)
    if form == "is_in_domain":
        low -= draft.slips("lower bound off by one")
        high += draft.slips("upper bound off by one", 4)
        call = f"is_in_domain({value.text}, {draft.literal(low).text}, {draft.literal(high).text})"
        return [Test(f"!{call}", call)]
    if form == "high bits":
        high = 2 * high + 1 if draft.slips("mask too wide") else high
        draft.constants.add(high)
        # `~15u` has no bits above the 32nd.
        mask = f"~{high:#x}{'u' if type.bits <= 32 or draft.slips('mask too short', 4) else 'UL'}"
        return [refuse(draft, draft.pick(f"({value} & {mask})", f"({value} >> {high.bit_length()})"), "!=", 0)]
    if form == "abs":
        is_wide = type.bits >= 32 and not draft.slips("abs of the least value", 6)
        size = Value(f"labs({value.text})", LONG) if is_wide else Value(f"abs({value.text})", INT)
        return [at_most(draft, size, high)]
    if form == "unsigned":
        is_narrow = draft.slips("test of a narrower cast")
        shifted = value.cast(draft.narrower(type) if is_narrow else type.unsigned)
        if low:
            draft.operations.append(("-", low))
            shifted = Value(f"{shifted} - {draft.literal(low)}", shifted.type)
        return [at_most(draft, shifted, high - low)]
    if form == "cast of it":
        is_narrow = draft.slips("test of a narrower cast", 6)
        value = value.cast(draft.narrower(type) if is_narrow else draft.holder(type.range))

    tests = []
    if low > value.type.range.low and not draft.slips("no lower bound", 4) or low == 0 and draft.chance(0.1):
        tests.append(at_least(draft, value, low))
    if form in ("sum", "product", "quotient"):
        operator, operand = {"sum": "+", "product": "*", "quotient": "/"}[form], draft.pick(2, 4, 8, 12)
        draft.operations.append((operator, operand))
        if form != "quotient" and type.bits >= 32 and not draft.slips(f"{form} can overflow", 10):
            if type.bits == 32:
                value = value.cast(LONG if type.signed else SIZE)
            else:
                tests.append(at_most(draft, value, draft.pick(0xFFFF, 1_000_000, 0x7FFFFFFF)))
        high = {"+": high + operand, "*": high * operand, "/": (high + 1) // operand - 1}[operator]
        value = Value(f"{value} {operator} {draft.literal(operand, signed=True)}", value.type.promoted)
    if not tests or not draft.slips("no upper bound"):
        tests.append(at_most(draft, value, high, signed=low < 0))
    return tests[::-1] if form == "bounds" and draft.chance(0.15) else tests


def joined(draft: Draft, tests: list[Test]) -> Test:
    either, both = " || ", " && "
    if len(tests) > 1 and draft.slips("&& for ||", 1):
        either, both = both, either
    return Test(either.join(it.bad for it in tests), both.join(it.good for it in tests))


def enforce(draft: Draft, tests: list[Test], may_nest: bool = True) -> None:
    """Lets only what passes the tests reach the rest of the function."""
    function, test = draft.function, joined(draft, tests)
    if draft.slips("assert", 1):
        function.add(f"assert({test.good});")
        return
    if draft.slips("failure only logged", 1):
        function.when(test.bad, 'fputs("out of range\\n", stderr);')
        return
    if draft.slips("test inverted", 1):
        test = Test(test.good, test.bad)
        tests = [test]
    styles = {"return": 6, "returns": 2, "negation": 1, "goto": 2, "exit": 1, "macro": 1.5, "flag": 1.5, "status": 1}
    match draft.style("check", styles | ({"nested if": 3, "else": 1} if may_nest else {})):
        case "return":
            function.when(f"unlikely({test.bad})" if draft.chance(0.15) else test.bad, "return -1;")
        case "returns":
            for it in tests:
                function.when(it.bad, "return -1;")
        case "negation":
            function.when(f"!({test.good})", "return -1;")
        case "goto":
            function.when(test.bad, "goto fail;")
        case "exit":
            function.when(test.bad, draft.pick("abort();", "exit(1);"))
        case "macro":
            function.add(f"REQUIRE({test.good});")
        case "nested if":
            function.add(*(f"if ({it.good}) {{" for it in (tests if draft.chance(0.3) else [test])))
        case "else":
            function.add(f"if ({test.bad}) {{", 'fputs("out of range\\n", stderr);', "} else {")
        case "flag":
            flag = function.local("ok", INT, "0")
            if draft.chance(0.5):
                function.add(f"{flag} = {test.good};")
            else:
                function.when(test.good, f"{flag} = 1;")
            function.when(draft.pick(f"!{flag}", f"{flag} == 0", f"{flag} != TRUE"), "return -1;")
        case "status":
            status = function.local("err", INT, "0")
            for it in tests:
                function.when(it.bad, f"{status} = -{draft.pick('EINVAL', 'ERANGE')};")
            if draft.slips("status overwritten"):
                function.add(f"{status} = 0;")
            function.when(draft.pick(f"{status}", f"{status} < 0", f"{status} != 0"), "return -1;")


def helper_for(draft: Draft, value: Value, stem: str, result: str) -> tuple[Function, Value]:
    helper = draft.helper(stem, result)
    type = value.type if draft.chance(0.7) else draft.holder(value.type.range)
    return helper, helper.parameter("v", draft.narrower(value.type) if draft.slips("narrower parameter", 3) else type)


def by_helper(draft: Draft, value: Value, wanted: Range) -> None:
    kind = draft.style("helper", {"bool": 3, "status": 2, "aborting": 2})
    stem, result = {"bool": ("is_valid", "bool"), "status": ("validate", "int"), "aborting": ("expect", "void")}[kind]
    helper, parameter = helper_for(draft, value, stem, result)
    arguments = value.text
    if wanted.low >= 0 and draft.chance(0.3):
        limit = helper.parameter("limit", draft.holder(Range(0, wanted.high + 1)))
        arguments += f", {draft.literal(wanted.high + 1).text}"
        tests = [] if draft.slips("no lower bound", 3) else [at_least(draft, parameter, wanted.low)]
        tests.append(refuse(draft, parameter, ">" if draft.slips("upper bound off by one", 4) else ">=", limit))
    else:
        sizes, draft.sizes = draft.sizes, {}
        tests = range_tests(draft, parameter, wanted)
        draft.sizes = sizes
    test, call = joined(draft, tests), f"{helper.name}({arguments})"
    if kind == "aborting":
        stop = [] if draft.slips("failure only logged") else [draft.pick("abort();", "exit(1);")]
        helper.add(f"if ({test.bad}) {{", 'fputs("out of range\\n", stderr);', *stop, "}")
        draft.function.add(f"{call};")
        return
    if kind == "status":
        helper.when(test.bad, f"return {draft.pick('-1', '-EINVAL')};")
        helper.finish("0")
        verdicts = [Test(f"{call} < 0", f"{call} >= 0"), Test(f"{call} != 0", f"{call} == 0"), Test(call, f"!{call}")]
    else:
        if draft.chance(0.6):
            helper.finish(test.good)
        else:
            helper.when(test.bad, "return false;")
            helper.finish("true")
        verdicts = [Test(f"!{call}", call)] * 2 + [Test(f"{call} != TRUE", f"{call} == TRUE")]
    enforce(draft, [draft.pick(*verdicts)])


def by_switch(draft: Draft, value: Value, wanted: Range) -> None:
    labels = {*wanted, *(draft.random.randint(*wanted) for _ in range(2))}
    if draft.slips("one case too many", 5):
        labels.add(draft.pick(wanted.low - 1, wanted.high + 1))
    draft.constants |= labels
    if draft.chance(0.25):
        bad = " && ".join(f"{value} != {it}" for it in sorted(labels))
        good = " || ".join(f"{value} == {it}" for it in sorted(labels))
        enforce(draft, [Test(bad, good)])
        return
    subject = value.cast(draft.narrower(value.type)) if draft.slips("test of a narrower cast") else value
    otherwise = "break;" if draft.slips("default lets it through", 3) else draft.pick("return -1;", "goto fail;")
    cases = [f"case {it}:" for it in sorted(labels)]
    draft.function.add(f"switch ({subject.text}) {{", *cases, "    break;", "default:", f"    {otherwise}", "}")


def clamp_in_place(draft: Draft, function: Function, value: Value, wanted: Range) -> None:
    low, high = wanted
    if low > value.type.range.low and not draft.slips("no lower bound", 4):
        function.when(at_least(draft, value, low).bad, f"{value} = {draft.literal(low).text};")
    high += draft.slips("clamp off by one", 3)
    function.when(at_most(draft, value, high, signed=low < 0).bad, f"{value} = {draft.literal(high).text};")


def by_clamp(draft: Draft, value: Value, wanted: Range) -> Value:
    style = draft.style("clamp", {"if": 3, "MIN": 3, "?:": 2, "helper": 1})
    if style == "if":
        clamp_in_place(draft, draft.function, value, wanted)
        return value
    if style == "helper":
        helper, parameter = helper_for(draft, value, "clamp", value.type.name)
        sizes, draft.sizes = draft.sizes, {}
        clamp_in_place(draft, helper, parameter, wanted)
        draft.sizes = sizes
        helper.finish(parameter.text)
        text = f"{helper.name}({value})"
    elif style == "?:":
        test, default = joined(draft, range_tests(draft, value, wanted)), draft.literal(wanted.low, signed=True)
        text = draft.pick(f"({test.good}) ? {value} : {default}", f"({test.bad}) ? {default} : {value}")
    else:
        text = value.text
        if wanted.low > value.type.range.low and not draft.slips("no lower bound", 5):
            text = f"MAX({text}, {draft.literal(wanted.low, signed=True).text})"
        high = wanted.high + draft.slips("clamp off by one", 5)
        text = f"MIN({text}, {draft.literal(high, signed=wanted.low < 0).text})"
    if draft.chance(0.5):
        draft.function.add(f"{value} = {text};")
        return value
    clamped = draft.copy(Value(text, value.type))
    if not draft.slips("the original is used"):
        return clamped
    draft.record(clamped)
    return value


def by_reduction(draft: Draft, value: Value, wanted: Range) -> Value:
    """No test at all: the arithmetic or the type leaves only values that fit."""
    low, high = wanted
    if low < 0:
        raise Unfit
    count = high - low + 1
    bits = count.bit_length() - 1 + draft.slips("one bit too many", 4)
    style = draft.style("reduction", {"mask": 3, "remainder": 3, "top bits": 1} | ({"byte": 6} if count >= 256 else {}))
    if style != "mask" and value.type.signed and not draft.slips("sign forgotten", 6):
        value = value.cast(draft.pick(*(it for it in INTEGERS if it.bits == value.type.bits and not it.signed)))
    if style == "mask":
        text = f"{value} & {draft.literal((1 << bits) - 1)}"
    elif style == "remainder":
        text = f"{value} % {draft.literal(count + draft.slips('modulus off by one', 4))}"
    elif style == "top bits":
        draft.operations.append((">>", max(value.type.bits - bits, 0)))
        text = f"{value} >> {max(value.type.bits - bits, 0)}"
    else:
        text = f"({'signed' if draft.slips('sign forgotten', 4) else 'unsigned'} char){value}"
    reduced = Value(text, value.type.promoted)
    return Value(f"{reduced} + {draft.literal(low)}", reduced.type) if low else reduced


def on_two_paths(draft: Draft, value: Value, wanted: Range) -> None:
    """A setting of the victim's chooses the path, and the judge tries both."""
    strict, function = draft.name("strict"), draft.function
    draft.file_scope.append(f"int {strict};")
    draft.settings.append(strict)
    function.add(f"if ({strict}) {{")
    enforce(draft, range_tests(draft, value, wanted), may_nest=False)
    if not draft.slips("one path only", 25):
        function.add("} else {")
        clamp_in_place(draft, function, value, wanted)
    function.add("}")


def nonzero(draft: Draft, value: Value) -> Value:
    """All that a divisor needs."""
    if draft.chance(0.25):
        return Value(draft.pick(f"{value} | 1", f"{value} ? {value} : 1", f"MAX({value}, 1)"), value.type.promoted)
    if draft.slips("zero passes", 4):
        enforce(draft, [refuse(draft, value, "<", 0)])
    else:
        enforce(draft, [draft.pick(refuse(draft, value, "==", 0), Test(f"!{value}", value.text))])
    return draft.copy(value, draft.narrower(value.type)) if draft.slips("narrowed after the check", 5) else value


def bound(draft: Draft, value: Value, wanted: Range) -> Value:
    """Writes a check of a variable, and returns what is to be used after it."""
    wanted = wanted.within(value.type.range)
    if wanted.low >= wanted.high:
        raise Unfit
    if draft.slips("no check", 1):
        return value
    styles = {"test": 10, "helper": 4, "clamp": 4, "reduction": 2, "copy": 2, "switch": 1, "two paths": 1.2, "split": 1}
    match draft.style("bound", styles):
        case "test":
            enforce(draft, range_tests(draft, value, wanted))
        case "helper":
            by_helper(draft, value, wanted)
        case "clamp":
            return by_clamp(draft, value, wanted)
        case "reduction":
            return by_reduction(draft, value, wanted)
        case "copy":
            is_narrow = draft.slips("test of a narrower copy", 8)
            copy = draft.copy(value, draft.narrower(value.type) if is_narrow else draft.holder(value.type.range))
            enforce(draft, range_tests(draft, copy, wanted))
        case "switch":
            by_switch(draft, value, wanted)
        case "two paths":
            on_two_paths(draft, value, wanted)
        case "split":
            enforce(draft, [at_most(draft, value, wanted.high, signed=True)])
            value = draft.copy(value, draft.pick(*INTEGERS) if draft.chance(0.4) else value.type)
            enforce(draft, [at_least(draft, value, wanted.low)])
    return value
