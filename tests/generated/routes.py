"""How a hostile value arrives from the library, and how it gets from one function to another."""

from draft import INT, INTEGERS, LONG, Draft, Function, Integer, Range, Value


def receive(draft: Draft, *wanted: tuple[str, Integer]) -> list[Value]:
    """Writes a crossing that gives a value of each name and type. The structs are the victim's own."""
    function, first = draft.function, len(draft.inputs)
    draft.inputs += [type for _, type in wanted]
    inputs = [f"({type.name})judge_input[{first + at}]" for at, (_, type) in enumerate(wanted)]

    def entry(result: str, parameters: str, body: str) -> str:
        name = draft.name("lib_read")
        draft.file_scope.append(f"{result} {name}({parameters});")
        draft.stubs.append(f"{result} {name}({parameters}) {{ {body} }}")
        return name

    carrier = draft.style("source", {"result": 5, "out-parameter": 2, "field": 2, "field of a result": 0.5})
    if carrier in ("result", "out-parameter"):
        values = [function.local(name, type, "" if carrier == "result" else "0") for name, type in wanted]
        for value, hostile in zip(values, inputs):
            if carrier == "result":
                function.add(f"{value} = {entry(value.type.name, 'void', f'return {hostile};')}();")
            else:
                function.add(f"{entry('void', f'{value.type.name} *out', f'*out = {hostile};')}(&{value});")
        return values

    record, info = f"struct {draft.name('info')}", function.fresh("info")
    draft.file_scope.append(f"{record} {{ {' '.join(f'{type.name} {name};' for name, type in wanted)} }};")
    function.declarations.append(f"{record} {info} = {{0}};")
    filled = f"({record}){{{', '.join(inputs)}}}"
    if carrier == "field":
        function.add(f"{entry('void', f'{record} *out', f'*out = {filled};')}(&{info});")
    else:
        function.add(f"{info} = {entry(record, 'void', f'return {filled};')}();")
    fields = [Value(f"{info}.{name}", type, is_variable=True) for name, type in wanted]
    return fields if draft.chance(0.5) else [draft.copy(it) for it in fields]


def carrier_type(draft: Draft, value: Value, known: Range | None) -> Integer:
    if draft.slips("handed over as any type"):
        return draft.pick(*INTEGERS)
    return value.type if draft.chance(0.6) else draft.holder(known or value.type.range)


def continue_in(draft: Draft, stem: str) -> Function:
    draft.function = Function(draft.name(stem), is_static=False)
    draft.functions.append(draft.function)
    return draft.function


def to_callee(draft: Draft, values: list[Value], known: Range | None) -> list[Value]:
    callee = draft.helper("process", "long")
    draft.function.finish(f"{callee.name}({', '.join(it.text for it in values)})")
    draft.function = callee
    return [callee.parameter("arg", carrier_type(draft, it, known)) for it in values]


def to_caller(draft: Draft, value: Value, known: Range | None) -> Value:
    """What has been written so far becomes a wrapper around the crossing."""
    wrapper, can_fail = draft.function, draft.function.can_fail
    wrapper.name, wrapper.is_static = draft.name("fetch"), True
    caller = continue_in(draft, "serve")
    draft.run = f"{caller.name}();"
    if known and known.low < 0 and can_fail or draft.chance(0.3):
        result = caller.local("got", carrier_type(draft, value, known), "0")
        wrapper.result = "int"
        wrapper.parameters.append(f"{result.type.name} *out")
        wrapper.add(f"*out = {value.text};")
        wrapper.finish("0")
        caller.when(f"{wrapper.name}(&{result}) != 0", "return -1;")
        return result
    result = caller.local("got", draft.pick(INT, LONG) if can_fail else carrier_type(draft, value, known))
    wrapper.result = result.type.name
    wrapper.finish(value.text)
    caller.add(f"{result} = {wrapper.name}();")
    if can_fail and not draft.slips("failure of the wrapper ignored", 3):
        caller.when(draft.pick(f"{result} < 0", f"{result} == -1"), "return -1;")
    return result


def to_global(draft: Draft, value: Value, known: Range | None) -> Value:
    """Another function reads it. The judge calls that one only once something has been stored."""
    stored, writer = Value(draft.name("current"), carrier_type(draft, value, known)), draft.function
    initial = max(known.low, min(known.high, 0)) if known else 0
    draft.file_scope.append(f"static {stored.type.name} {stored} = {initial};")
    writer.add(f"{stored} = {value.text};")
    writer.finish("0")
    reader = continue_in(draft, "apply")
    draft.run = f"if ({writer.name}() == 0) {reader.name}();"
    return stored


def hand_over(draft: Draft, route: str, value: Value, known: Range | None) -> Value:
    """`known` is what the value is meant to lie in, if it has been checked."""
    if route == "callee":
        return to_callee(draft, [value], known)[0]
    return (to_caller if route == "wrapper" else to_global)(draft, value, known)
