"""How to build and run four of the corpus's programs, for the scripts in this folder."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Recipe:
    configure: str
    make: str
    workloads: list[str]
    test: str

    def table(self) -> str:
        build = " && ".join(filter(None, [self.configure, self.make]))
        keys = {"build": build, "workload": self.workloads, "test": self.test}
        return "\n[run]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


JPEG = "exif/exif -c -o /tmp/a.jpg test/testdata/no-exif.jpg"
RECIPES = {
    "file-libmagic": Recipe(
        "./configure --disable-libseccomp --disable-shared --disable-maintainer-mode",
        "make -C src && make -C magic",
        ["src/file -m magic/magic.mgc COPYING"],
        "make -C tests check",
    ),
    "bzip2-libbz2": Recipe(
        "", "make bzip2", ["./bzip2 -dc sample3.bz2", "./bzip2 -1c words1", "./bzip2 -tv sample3.bz2"], "make test"
    ),
    "rsync-libpopt": Recipe(
        "./configure --disable-xxhash --disable-zstd --disable-lz4 --disable-openssl --disable-md2man",
        "make rsync",
        ["./rsync --list-only README.md", "./rsync --daemon --help"],
        "make check",
    ),
    "exif-libexif": Recipe(
        "autoreconf -fi && ./configure --disable-nls",
        "make -C libjpeg && make -C exif",
        [f"{JPEG} && exif/exif /tmp/a.jpg", f"{JPEG} && exif/exif -l /tmp/a.jpg", "! exif/exif README"],
        "make -C test check",
    ),
}


def shell(command: str, folder: Path) -> None:
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{folder}: {command}\n{done.stderr.decode(errors='replace')}")
