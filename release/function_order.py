"""Prints a linker script that puts the functions of a start and of a small call side by side.

So placed they are a few pages. Scattered, they would have the kernel map most of the program.
Usage: python -m release.function_order PROGRAM. It needs valgrind, and a program that has its symbols.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.measure import Running, call, message, serving
from demo import stack

SMALL = call("query", query="vector(1)")
SECTIONS = [".text", ".text.hot", ".text.unlikely"]


def functions_run(server: Running, messages: list[str], dump: Path) -> list[str]:
    """Those that ran since the last dump, in the order of their names."""
    for body in messages:
        server.post(body)
    subprocess.run(["callgrind_control", "--dump", str(server.pid)], check=True, capture_output=True)
    return sorted(set(re.findall(r"^c?fn=([^\s']+)", dump.read_text(), re.M)))


def aliases(program: str) -> dict[str, list[str]]:
    """The compiler merges equal functions. Their section has just one of their names, and valgrind may give another."""
    by_address = defaultdict(list)
    for line in subprocess.check_output(["nm", "--defined-only", program], text=True).splitlines():
        address, _, name = line.split()
        by_address[address].append(name)
    return {name: names for names in by_address.values() for name in names}


def main() -> None:
    program = sys.argv[1]
    with tempfile.TemporaryDirectory() as work, stack.prometheus(Path(work, "p"), {}, []) as url:
        valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        flags = ["--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", f"--prometheus.url={url}"]
        with serving([*valgrind, f"--callgrind-out-file={work}/trace", program, *flags], {}, Path(work)) as server:
            phases = [[], [SMALL] * 3, [SMALL] * 20, [message("tools/list", {})]]
            start, first_call, every_call, listing = (
                functions_run(server, messages, Path(work, f"trace.{number}"))
                for number, messages in enumerate(phases, 1)
            )
    names_of = aliases(program)
    names = (name for run in start + every_call + first_call + listing for name in names_of.get(run, []))
    print("SECTIONS { .text.early : {")
    for name in dict.fromkeys(names):
        # Each has a line of its own, or GNU ld takes minutes.
        print("*(", *(f'"{section}.{name}"' for section in SECTIONS), ")")
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main()
