# SPDX-License-Identifier: MIT
"""Calls, objects, dictionaries and strings: the interpreter's daily work."""


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


class P:
    def __init__(self, x: int, y: int) -> None:
        self.x, self.y = x, y

    def dot(self, o: "P") -> int:
        return self.x * o.x + self.y * o.y


d: dict[str, int] = {}
x, acc, u = 1, 0, P(3, 4)
for i in range(700000):
    x = (x * 1103515245 + 12345) % 2147483648
    k = "k%d" % (x % 20011)
    d[k] = d.get(k, 0) + 1
    acc += P(i, x & 255).dot(u)
print(fib(31), acc, sorted(d.items(), key=lambda e: (-e[1], e[0]))[:2])
