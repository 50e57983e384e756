"""Damages an input: as bytes, as lines, as words, or as JSON."""

import json
import re
from random import Random
from typing import Any

EDGES = [0, 1, -1, 2, 255, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63)]
ODD = [
    *(it.encode() for it in ["\r\n", "\\\n", "\x1b[", "é", "😀", "İ", "\ufeff", "\u202e", "/*", "//", "##", "...", "->"]),
    *(bytes([it]) for it in b"\0\r\n\t\xff\xc3\\\"'`#%()[]{}<>,;:=*&?!@+-/. "),
]
LONGEST = 1 << 16
WORD = re.compile(rb"\b\w+|[^\w\s]")
NUMBER = re.compile(rb"\b(0x[0-9a-fA-F]+|\d+)\b")
LINE = re.compile(rb"^.*\n", re.MULTILINE)


def mutate(random: Random, text: bytes, donors: list[bytes]) -> bytes:
    """Most inputs get few changes, so that they pass the first checks and reach the code behind them."""
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 5, 12])):
        text = _once(random, text, random.choice(donors))[:LONGEST]
    return text


def _span(random: Random, pattern: re.Pattern[bytes], text: bytes) -> tuple[int, int]:
    found = pattern.search(text, random.randint(0, len(text))) or pattern.search(text)
    return found.span() if found else (0, 0)


def _once(random: Random, text: bytes, donor: bytes) -> bytes:
    kind = random.randrange(12)
    pattern = NUMBER if kind < 2 else LINE if kind < 5 else WORD
    start, end = _span(random, pattern, text)
    borrowed = donor[slice(*_span(random, pattern, donor))]
    own = text[slice(*_span(random, pattern, text))]
    match kind:
        case 0 | 1:
            new = random.choice([str, hex])(random.choice(EDGES)).encode()
        case 2 | 5:
            new = b""
        case 3 | 6 | 7:
            new = random.choice([borrowed, own])
        case 4 | 8:
            new = random.choice([borrowed, own]) + b" " + text[start:end]
        case 9:
            start = end = random.randint(0, len(text))
            new = random.choice(ODD)
        case 10:
            new = text[start : end + random.randrange(12)] * random.choice([2, 2, 40, 700])
        case _:
            end, new = random.choice([len(text), start + random.randrange(200)]), b""
    return text[:start] + new + text[end:]


def mutate_json(random: Random, text: bytes, donors: list[bytes]) -> bytes:
    """Mostly keeps the document well formed, and changes its values."""
    if random.random() < 0.15:
        return mutate(random, text, donors)
    document = json.loads(text)
    for _ in range(random.choice([1, 1, 2, 4])):
        if not (slots := _slots(document)):
            break
        holder, key = random.choice(slots)
        value = holder[key]
        if random.random() < 0.15:
            del holder[key]
        elif random.random() < 0.2:
            other, other_key = random.choice(_slots(json.loads(random.choice(donors))))
            holder[key] = random.choice([other[other_key], None, [], {}, "", True])
        elif isinstance(value, str):
            holder[key] = mutate(random, value.encode(), [value.encode(), text]).decode(errors="replace")
        elif isinstance(value, int):
            holder[key] = random.choice([*EDGES, value + 1, value - 1, random.randrange(100)])
        elif isinstance(value, list):
            holder[key] = json.loads(json.dumps(value * 2))
    return json.dumps(document, ensure_ascii=False).encode()


def _slots(value: Any) -> list[tuple[Any, Any]]:
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [slot for key in keys for slot in [(value, key), *_slots(value[key])]]
