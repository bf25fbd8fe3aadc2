#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Writes the inputs of the workloads here, the same on any machine."""

import io
import tarfile
from pathlib import Path

LETTERS = "eeeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk"
state = 12345


def below(bound: int) -> int:
    global state
    state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
    return (state >> 33) % bound


def prose(size: int) -> str:
    words = [
        "".join(LETTERS[below(len(LETTERS))] for _ in range(2 + below(8)))
        for _ in range(16384)
    ]
    lines = []
    while size > 0:
        chosen = [words[below(2 << below(14))] for _ in range(6 + below(9))]
        lines.append(" ".join(chosen) + ".\n")
        size -= len(lines[-1])
    return "".join(lines)


def expression(depth: int) -> str:
    if depth == 0:
        leaves = ["a", "b", "c", "i", "p[i]", "n->v", str(1 + below(99))]
        return leaves[below(7)]
    left, operator = expression(depth - 1), "+-*^&|"[below(6)]
    return f"({left} {operator} {expression(below(depth))})"


def statement(depth: int, function: int) -> str:
    def inner() -> str:
        return statement(depth - 1, function)

    kind = below(6) if depth else 0
    if kind <= 1:
        return f"{['a', 'b', 'c', 'p[i]'][below(4)]} = {expression(2)};"
    if kind == 2:
        test = f"{expression(1)} > {expression(1)}"
        return f"if ({test}) {{ {inner()} }} else {{ {inner()} }}"
    if kind == 3:
        return f"for (unsigned i = 0; i < len; i++) {{ {inner()} {inner()} }}"
    if kind == 4:
        value = expression(1)
        cases = [f"case {n}: {statement(0, function)} break;" for n in range(5)]
        return f"switch ({value} % 5) {{ {' '.join(cases)} }}"
    return f"if (n->next) c += f{below(function + 1)}(p, len / 2, n->next, a);"


def c_source() -> str:
    lines = ["struct node { struct node *next; unsigned v; };"]
    parameters = "unsigned *p, unsigned len, struct node *n, unsigned a"
    for function in range(48):
        lines.append(f"unsigned f{function}({parameters}) {{")
        lines.append("  unsigned b = a + 1, c = len, i = 0;")
        lines.extend("  " + statement(2, function) for _ in range(8))
        lines.append("  return a + b + c;\n}")
    return "\n".join(lines) + "\n"


def write_small_project(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    names = [f"part{number}" for number in range(60)]
    for name in names:
        (folder / f"{name}.c").write_text(
            "#include <string.h>\n"
            f"unsigned {name}(unsigned *p, unsigned a, unsigned b, const char *s) {{\n"
            "  struct { unsigned v; } n[1] = {{7}};\n"
            f"  unsigned c = strlen(s), i = 0;\n  return {expression(3)};\n}}\n"
        )
    objects = " ".join(f"{name}.o" for name in names)
    (folder / "Makefile").write_text(f"CFLAGS = -O2\nparts.a: {objects}\n\tar rcs $@ $^\n")


def write_archive(path: str, contents: bytes) -> None:
    with tarfile.open(path, "w") as archive:
        for number in range(8000):
            member = tarfile.TarInfo(f"unpacked/{number % 80}/{number}.txt")
            member.size = below(4000)
            archive.addfile(member, io.BytesIO(contents[: member.size]))


text = prose(16_000_000)
Path("text.txt").write_text(text)
Path("text_xz.txt").write_text(text[:2_000_000])
Path("medium.c").write_text(c_source())
write_small_project(Path("parts"))
write_archive("files.tar", text[:4000].encode())
