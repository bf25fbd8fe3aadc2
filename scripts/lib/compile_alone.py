#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Checks that each C++ source file and header compiles on its own.

The build compiles a folder as one unit, in which a file may lean on its neighbours unnoticed.

Most of a small file's cost is the standard library. So a file is given the largest of a few
precompiled sets of system headers, provided that it includes all of that set anyway: a missing
include then still shows. A file is passed over if it, and all that it includes, has passed before.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

COMPILER = ["g++", "-std=gnu++20", "-w"]
BASIC = ["optional", "string", "utility", "variant"]
TRACE = BASIC + ["memory", "span", "vector"]
# The largest first.
SYSTEM_SETS = [
    ["gmock/gmock.h", "gtest/gtest.h"],
    ["gtest/gtest.h"],
    TRACE + ["algorithm", "functional", "map"],
    TRACE + ["functional"],
    TRACE,
    BASIC,
]


def batched_sources(build: Path) -> dict[Path, list[str]]:
    """The files that the build compiles only in batches, with their preprocessor options."""
    sources = {}
    for unit in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" not in unit["file"]:
            continue
        words = shlex.split(unit["command"].replace("-isystem ", "-isystem"))
        options = [word for word in words if word.startswith(("-I", "-isystem", "-D"))]
        for name in re.findall(r'^#include "(.*\.cpp)"$', Path(unit["file"]).read_text(), re.M):
            sources[Path(name).resolve()] = options
    return sources


def header_options(header: Path, root: Path, sources: dict[Path, list[str]]) -> list[str]:
    """A public header gets what a user has, and any other what the sources beside it have."""
    public = [f"-I{root}/libbts/include", f"-I{root}/kernel/uapi"]
    if header.is_relative_to(root / "libbts/include"):
        return public
    neighbours = (options for source, options in sources.items() if source.parent == header.parent)
    private = [f"-I{root}/{top}" for top in ("libbts", "tests", "tools/btstrace")]
    return next(neighbours, public + private)


def leading_header(source: Path) -> Path | None:
    """The file's own header, if it includes that first and so checks it too."""
    first = re.search(r'^#include ["<](.*)[">]', source.read_text(), re.M)
    own = source.with_suffix(".hpp")
    return own if first and own.match(first[1]) else None


@cache
def digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


class Checker:
    def __init__(self, scratch: Path, passes: Path) -> None:
        self.scratch = scratch
        self.passes = passes

    def precompile(self, number: int) -> None:
        header = self.scratch / f"{number}.hpp"
        header.write_text("".join(f"#include <{name}>\n" for name in SYSTEM_SETS[number]))
        subprocess.run([*COMPILER, str(header)], check=True)

    def shortcut(self, included: list[str]) -> list[str]:
        system = {re.sub(r"^/usr/include/(c\+\+/\d+/)?", "", path) for path in included}
        for number, names in enumerate(SYSTEM_SETS):
            if system.issuperset(names):
                return ["-include", str(self.scratch / f"{number}.hpp")]
        return []

    def errors(self, file: Path, options: list[str]) -> str:
        """What the compiler says against the file; empty if it compiles."""
        command = [*COMPILER, *options, "-x", "c++", str(file)]
        run = subprocess.run([*command, "-M"], capture_output=True, text=True)
        if run.returncode == 0:
            included = shlex.split(run.stdout.replace("\\\n", ""))[1:]
            inputs = shlex.join(command).encode() + b"".join(map(digest, included))
            passed = self.passes / hashlib.sha256(inputs).hexdigest()[:32]
            if passed.exists():
                return ""
            command += ["-fsyntax-only", *self.shortcut(included)]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode == 0:
                passed.touch()
                return ""
        return f"{file} does not compile on its own:\n{run.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the checkout")
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--passes", type=Path, required=True, help="where to remember passes")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("headers", type=Path, nargs="+")
    given = parser.parse_args()

    sources = batched_sources(given.build)
    if not sources:
        sys.exit(f"{given.build} compiles nothing in batches")
    headers = {header.resolve() for header in given.headers} - set(map(leading_header, sources))
    root = given.root.resolve()
    files = sources | {header: header_options(header, root, sources) for header in headers}
    given.passes.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as pool:
        checker = Checker(Path(scratch), given.passes)
        list(pool.map(checker.precompile, range(len(SYSTEM_SETS))))
        errors = "".join(pool.map(checker.errors, files.keys(), files.values()))
    sys.stderr.write(errors)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
