"""Compares civguard's prompt with a naive one on real crashes. docs/figures.md has the results.

    cold.py CIVGUARD CORPUS CASES FOLDER prompts   writes FOLDER/{ours,naive}/NN.txt
    cold.py CIVGUARD CORPUS CASES FOLDER score     judges the NN.reply beside each

CORPUS holds NAME/{civguard.toml,crashes,source}. Each line of CASES is a NAME, a crash, and the flags
that compile the program's files from its root.

The naive prompt holds only the sanitizer's report, the source of the site and of the three innermost functions, and the
reply's form. A reply compiles if gcc takes the changed files with the program's configured headers.

By their numbers in the corpus, the figures are for Apache 7 and 32, exif 21, libavcodec 18, libavformat 1, file 1,
libgcrypt 1, lighttpd 11, memcached 9 and rsync 10. The one reply that counts as refused, for exif 21, was scored with a
faulty `placement` check, and the present check accepts it. The prompt was developed on ten others, which are no test of
it: Apache 0, bzip2 6, exif 9, libavcodec 5, libavformat 2, file 2, libgcrypt 93, lighttpd 7, memcached 1 and rsync 1.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

HEADER = Path(__file__).resolve().parents[2] / "snippets/civguard.h"
NAIVE = """This C program crashed. Write a patch that fixes it.

## Sanitizer report

```
{report}
```

## Source

{source}
## Reply

One JSON object, and nothing else:

{{"analysis": "Two or three sentences.", "edits": [{{"file": "path, as given above", \
"find": "one or more whole lines, copied from the source without their numbers", "line": 123, \
"replace": "the text that takes their place"}}], "title": "What the patch does"}}

`line` is where `find` starts. To insert, find a line and repeat it in `replace`. Edits must not overlap.
"""
STRICT = ["implicit-function-declaration", "int-conversion", "incompatible-pointer-types", "return-type"]


class Case:
    def __init__(self, binary: str, corpus: Path, line: str) -> None:
        self.name, self.crash, *self.flags = shlex.split(line)
        self.binary, self.folder = binary, corpus / self.name
        self.source = self.folder / "source"
        findings = json.loads(self.civguard("check", "--only", "fuzzer", "--format", "json"))["findings"]
        self.finding = next(it for it in findings if self.crash in (Path(at).name for at in it["origins"]))

    def civguard(self, command: str, *arguments: str | Path) -> str:
        project = [self.source, "--policy", self.folder / "civguard.toml", "--findings", self.folder / "crashes"]
        ran = subprocess.run([self.binary, command, *project, *arguments], check=False, capture_output=True, text=True)
        if ran.returncode not in (0, 1):
            sys.exit(ran.stderr)
        return ran.stdout

    def fix(self, *arguments: str | Path) -> str:
        return self.civguard("fix", "--no-verify", "--with", "model", "--id", self.finding["id"], *arguments)

    def read(self, file: str) -> str:
        return (self.source / file).read_text("latin-1")

    def naive_prompt(self) -> str:
        """The sanitizer's own words, and the whole of the site and of the three innermost functions with source."""
        logs = sorted(self.folder.glob(f"crashes/*/{self.crash}/*/app.log"))
        reports = (re.search(r"==\d+==\s*ERROR: .*?SUMMARY.*?\n", it.read_text("latin-1"), re.DOTALL) for it in logs)
        places = [it["place"] for it in self.finding["stack"] if it["place"]][:3] + [self.finding["site"]]
        source = ""
        for place in {(it["file"], it["function"]): it for it in places}.values():
            lines = self.read(place["file"]).split("\n")
            head = re.compile(rf"(?![\s#]).*\b{re.escape(place['function'])}\s*\(|{place['function']}\b")
            first = next(at for at in range(place["line"] - 1, -1, -1) if head.match(lines[at]))
            last = next(at for at in range(place["line"] - 1, len(lines)) if lines[at].startswith("}"))
            numbered = "".join(f"{at + 1}|{lines[at]}\n" for at in range(max(first - 1, 0), last + 1))
            source += f"{place['file']}:\n\n```\n{numbered}```\n\n"
        return NAIVE.format(report=next(filter(None, reports))[0].strip(), source=source)

    def edited(self, reply: str) -> dict[str, str]:
        """The files with a reply's edits, made without civguard's checks. Empty if they do not apply."""
        files: dict[str, str] = {}
        try:
            edits = json.JSONDecoder(strict=False).raw_decode(reply, reply.index("{"))[0]["edits"]
            for edit in sorted(edits, key=lambda it: -it["line"]):
                text = files.get(edit["file"]) or self.read(edit["file"])
                found = re.finditer(r"\s*".join(map(re.escape, edit["find"].split())), text)
                lines = [(abs(text.count("\n", 0, it.start()) + 1 - edit["line"]), it.span()) for it in found]
                start, end = min(lines)[1]
                files[edit["file"]] = text[:start] + edit["replace"].strip() + text[end:]
        except (ValueError, KeyError, OSError):
            return {}
        include = f'\n#include "{HEADER}"'
        after_includes = re.compile(r"\A.*?\n#\s*include[^\n]*", re.DOTALL)
        return {file: after_includes.sub(lambda it: it[0] + include, text) for file, text in files.items()}

    def patched(self, result: dict[str, Any]) -> dict[str, str]:
        """The files with civguard's own diff."""
        names = result["results"][0]["files"]
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), ((it, self.read(it)) for it in names if (self.source / it).exists()))
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=result["diff"].encode(), cwd=folder, check=True)
            return {it: (Path(folder) / it).read_text("latin-1") for it in names}

    def compiles(self, files: dict[str, str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), files.items())
            folders = [f"-iquote{root / Path(it).parent}" for root in (Path(folder), self.source) for it in files]
            command = ["gcc", "-c", "-o/dev/null", *(f"-Werror={it}" for it in STRICT), *folders, *self.flags]
            sources = [Path(folder) / it for it in files if it.endswith(".c")]
            runs = [subprocess.run([*command, it], cwd=self.source, check=False, capture_output=True, text=True) for it in sources]
        sys.stderr.writelines(it.stderr[:600] for it in runs if it.returncode)
        return bool(runs) and not any(it.returncode for it in runs)


def write(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    for file, text in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, "latin-1")


def main(binary: str, corpus: str, cases: str, folder: str, task: str) -> None:
    counts: Counter[str] = Counter()
    for number, line in enumerate(Path(cases).read_text().splitlines(), 1):
        case = Case(binary, Path(corpus).resolve(), line)
        site = case.finding["site"]
        if task == "score" and not case.compiles({site["file"]: case.read(site["file"])}):
            print(f"{case.name}: {site['file']} does not compile even without a patch", file=sys.stderr)
        for kind in ("ours", "naive"):
            path = Path(folder, kind, f"{number:02}.txt")
            if task == "prompts":
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(case.fix("--print-prompt") if kind == "ours" else case.naive_prompt())
                continue
            reply = path.with_suffix(".reply")
            result = json.loads(case.fix("--reply", reply, "--format", "json"))
            objection = result["results"][0]["model"]["attempts"][0]["objection"]
            compiles = case.compiles(case.edited(reply.read_text()) if objection else case.patched(result))
            counts.update({f"{kind} passed": not objection, f"{kind} compiled": compiles})
            counts.update({f"{kind} passed and compiled": not objection and compiles})
            print(f"{number:02} {kind:5} {case.name} {case.crash}: compiles={compiles} {objection or 'passed'}")
    for name, count in counts.items():
        print(f"{name}: {int(count)}")


if __name__ == "__main__":
    if len(sys.argv) != 6 or sys.argv[5] not in ("prompts", "score"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
