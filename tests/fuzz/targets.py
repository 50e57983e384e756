"""For each parser, one trial: damaged files to lay over the thumbnail example, and a command that reads them."""

import difflib
import gzip
import io
import json
import lzma
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from mutate import mutate, mutate_json

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLE = REPOSITORY / "examples/thumbnail"
SEEDS = REPOSITORY / "tests/fuzz/seeds"
BATCH = 100
#: An input can name any path, so a trial sees the system's programs, and no more than is added to this command.
CONFINED = ["bwrap", "--unshare-all", "--die-with-parent", "--dev", "/dev"]
CONFINED += [word for it in ["/usr", "/lib", "/lib64", "/bin"] for word in ["--ro-bind-try", it, it]]
CHECK = ["check", "--only", "fuzzer", "--all", "--findings", "in"]
FIX = ["fix", "--all", "--no-verify", "--with", "template", "--format", "json"]
STORED = ["--findings", "stored"]


@dataclass
class Trial:
    arguments: list[str]
    #: For `lsp`, the files in `messages/` are sent, in order.
    files: dict[str, bytes]
    #: How many of the inputs are damaged.
    count: int


def read(folder: Path, *globs: str) -> list[bytes]:
    matches = {glob: sorted(folder.glob(glob)) for glob in globs}
    if missing := [glob for glob, paths in matches.items() if not paths]:
        raise FileNotFoundError(f"no seeds in {folder} match {missing}")
    return [path.read_bytes() for paths in matches.values() for path in paths]


MAIN = (EXAMPLE / "src/main.c").read_bytes()
REPLY = (REPOSITORY / "tests/fixtures/editors/reply.json").read_bytes()
FINDINGS = read(EXAMPLE, ".civguard/findings/*.json")
LOGS = read(REPOSITORY, "tests/fixtures/logs/crashes/*", "tests/fixtures/evidence/*.log") + read(SEEDS, "*.log")
LOGS += read(REPOSITORY, "tests/fixtures/tools/*/*.log")
CASES = [
    case.replace(b"lib_", b"pix_").partition(b"\n")[2]
    for text in read(REPOSITORY, "tests/cases/static/*.c", "tests/cases/crashes/*.c")
    for case in text.split(b"//= ")[1:]
] + [text.replace(b"../lib/", b"") for text in read(REPOSITORY, "tests/cases/fixes/*.c")]
CASE_HEADER = (REPOSITORY / "tests/e2e/fixes/project/lib/pix.h").read_bytes()


def damaged(random: Random, seeds: list[bytes], how: Callable[..., bytes] = mutate) -> bytes:
    return how(random, random.choice(seeds), seeds)


def batch(random: Random, name: str, make: Callable[[], bytes]) -> Trial:
    output = ["--format", random.choice(["text", "json", "sarif"])]
    return Trial(CHECK + output, {f"in/{index}{name}": make() for index in range(BATCH)}, BATCH)


def c_flows(random: Random) -> Trial:
    files = {f"in/{index}.c": damaged(random, CASES) for index in range(BATCH)}
    return Trial(["check", "--only", "static"], {**files, "in/pix.h": CASE_HEADER}, BATCH)


def c_fixes(random: Random) -> Trial:
    """The example's own files have crashes to place."""
    files = {f"in/{index}.c": damaged(random, CASES) for index in range(4)}
    own = random.choice(["src/main.c", "src/preview.c", "src/log.c", "libpix/pix.h"])
    files[own] = mutate(random, (EXAMPLE / own).read_bytes(), CASES)
    return Trial(FIX + STORED, {**files, "in/pix.h": CASE_HEADER}, 5)


def policy(random: Random) -> Trial:
    files = {"civguard.toml": damaged(random, read(SEEDS, "policy.toml")), "crashes/a.log": LOGS[0]}
    return Trial(["check", "--only", "fuzzer"], files, 1)


def logs(random: Random) -> Trial:
    return batch(random, ".log", lambda: damaged(random, LOGS))


def sarif(random: Random) -> Trial:
    return batch(random, ".sarif", lambda: damaged(random, read(SEEDS, "*.sarif"), mutate_json))


def stored(random: Random) -> Trial:
    return batch(random, ".json", lambda: damaged(random, FINDINGS, mutate_json))


def crash_folder(random: Random) -> dict[str, bytes]:
    seed = SEEDS / "conffuzz"
    files = {str(it.relative_to(seed)): it.read_bytes() for it in sorted(seed.rglob("*.*"))}
    files["minimal/app.log"] = random.choice(LOGS)
    for name in ["minimal/input.log", random.choice(list(files))]:
        files[name] = damaged(random, [files[name]])
    del files[random.choice(list(files))]
    return files


def conffuzz(random: Random) -> Trial:
    folders = enumerate(crash_folder(random) for _ in range(BATCH))
    files = {f"in/bugs/crash{index}/{name}": text for index, folder in folders for name, text in folder.items()}
    return Trial(CHECK, files, BATCH)


def archives(random: Random) -> Trial:
    def archive() -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=random.randrange(3)) as tar:
            for name, text in crash_folder(random).items():
                member = tarfile.TarInfo(damaged(random, [f"bugs/crash1/{name}".encode()])[:90].decode("latin-1"))
                member.name, member.size = member.name.encode("ascii", "replace").decode(), len(text)
                tar.addfile(member, io.BytesIO(text))
        packers = [bytes, lambda it: gzip.compress(it, mtime=0), lambda it: lzma.compress(it, preset=0)]
        text = bytearray(random.choice(packers)(packed.getvalue().rstrip(b"\0") + bytes(1024)))
        for _ in range(random.randrange(3)):
            text[random.randrange(len(text))] = random.randrange(256)
        return bytes(text)

    return batch(random, ".tar", archive)


def diffs(random: Random) -> Trial:
    edit = json.loads(REPLY)["edits"][0]
    after = MAIN.decode().replace(edit["find"], edit["replace"]).replace("32", "33").rstrip()
    lines = difflib.unified_diff(MAIN.decode().splitlines(True), after.splitlines(True), "a/src/main.c", "b/src/main.c")
    new_file = '--- /dev/null\n+++ "b/src/n\\303\\251w.h"\n@@ -0,0 +1 @@\n+int a;\n'
    diff = f"{new_file}diff --git a/src/main.c b/src/main.c\n{''.join(lines)}\n\\ No newline at end of file\n"
    files = {"diff": damaged(random, [diff.encode()])}
    return Trial(["verify", "--all", "--patch", "diff", "--findings", "stored/pix_format-e75f32fb7b.json"], files, 1)


def replies(random: Random) -> Trial:
    reply = json.loads(REPLY)
    reply["edits"][0]["replace"] = mutate(random, reply["edits"][0]["replace"].encode(), CASES).decode(errors="replace")
    text = random.choice([json.dumps(reply).encode(), damaged(random, [REPLY], mutate_json)])
    text = random.choice([b"%s", b"<think>{</think>Here:\n```json\n%s\n```\n"]) % text
    return Trial(["fix", "--id", "{format}", "--reply", "reply"], {"reply": text}, 1)


def frame(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def message(method: str, params: Any, **more: int) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **more, "method": method, "params": params}).encode()


def json_rpc(random: Random) -> Trial:
    document = {"uri": "file:///project/src/main.c", "version": 2}
    at = {"line": 27, "character": 25}
    span = {"start": at, "end": {"line": 27, "character": 30}}
    place = {"textDocument": document, "position": at, "range": span, "context": {"diagnostics": []}}
    folder = {"uri": "file:///project/src", "name": "src"}
    opening = message("textDocument/didOpen", {"textDocument": {**document, "languageId": "c", "text": MAIN.decode()}})
    change = {"textDocument": document, "contentChanges": [{"range": span, "text": "é\r\n"}]}
    commands = ["showBound", "createFiles", "applyPatch", "fixWithModel", "verify", "init", "findings"]
    seeds = [
        opening,
        *[message("textDocument/didChange", change)] * 4,
        *(message(f"textDocument/{it}", place) for it in ["didSave", "didClose"]),
        *(message(f"textDocument/{it}", place, id=5) for it in ["hover", "codeAction", "inlayHint", "codeLens"]),
        message("codeAction/resolve", {"title": "a", "data": {**document, "id": "1"}}, id=6),
        *(
            message("workspace/executeCommand", {"command": f"civguard.{it}", "arguments": [document]}, id=7)
            for it in commands
        ),
        message("workspace/didChangeConfiguration", {"settings": {"civguard": {"findings": ["stored"]}}}),
        message("workspace/didChangeWatchedFiles", {"changes": [{**document, "type": 3}]}),
        message("workspace/didChangeWorkspaceFolders", {"event": {"added": [folder], "removed": [folder]}}),
        message("$/cancelRequest", {"id": 5}),
        b'{"jsonrpc": "2.0", "id": 0, "result": {"applied": true}}',
    ]
    files = {"messages/000": frame(opening)}
    for index in range(1, BATCH + 1):
        framed = frame(damaged(random, seeds, mutate_json))
        # A damaged length could make the server wait for bytes that never come.
        files[f"messages/{index:03}"] = framed if random.random() < 0.9 else damaged(random, [b"A: 1\r\n\r\n"]) + framed
    return Trial(["lsp"], files, BATCH)


ALL = [c_flows, c_fixes, policy, logs, conffuzz, archives, sarif, stored, diffs, replies, json_rpc]
