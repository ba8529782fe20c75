"""Writes release/startup.ld, the functions that a small call and a start run: make startup-order.

It needs valgrind, and a dist build that has its symbols.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from bench.measure import BINARY, Running, call, message, serving
from demo import stack

HEAD = """/* Written by `make startup-order`. These functions run in every small call, and then those of the start.
   Side by side they are a few pages, and scattered they would have the kernel map most of the program.
   A name that no longer exists does no harm. Each has a line of its own, or GNU ld takes minutes. */
"""
SMALL = call("query", query="vector(1)")
# A crate's hash changes with each build, and with its length so do the references to earlier parts of a name.
VARYING = re.compile(r"Cs[0-9A-Za-z]{9,11}_|B[0-9A-Za-z]{0,2}_")
FIRST_CHARACTERS, LAST_CHARACTERS = 130, 60


def pattern(symbol: str) -> str:
    """Matches the function in any build, and few others."""
    name = VARYING.sub("*", re.sub(r"[.'].*", "", symbol))
    if len(name) > FIRST_CHARACTERS + LAST_CHARACTERS:
        name = f"{name[:FIRST_CHARACTERS]}*{name[-LAST_CHARACTERS:]}"
    return re.sub(r"\*+", "*", name + "*")


def functions_run(server: Running, messages: list[str], dump: Path) -> list[str]:
    """Those that ran since the last dump, in the order of their names."""
    for body in messages:
        server.post(body)
    subprocess.run(["callgrind_control", "--dump", str(server.pid)], check=True, capture_output=True)
    return sorted(set(re.findall(r"^c?fn=(_R\S+|aws_lc\S+)$", dump.read_text(), re.M)))


def main() -> None:
    with tempfile.TemporaryDirectory() as work, stack.prometheus(Path(work, "p"), {}, []) as url:
        valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        flags = ["--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", f"--prometheus.url={url}"]
        with serving([*valgrind, f"--callgrind-out-file={work}/trace", BINARY, *flags], {}, Path(work)) as server:
            phases = [[], [SMALL] * 3, [SMALL] * 20, [message("tools/list", {})]]
            start, first_call, every_call, listing = (
                functions_run(server, messages, Path(work, f"trace.{number}"))
                for number, messages in enumerate(phases, 1)
            )
    patterns = dict.fromkeys(map(pattern, every_call + start + first_call + listing))
    lines = "".join(f"*(.text*.{name})\n" for name in patterns)
    (stack.ROOT / "release/startup.ld").write_text(
        f"{HEAD}SECTIONS {{ .text.early : {{\n{lines}}} }} INSERT BEFORE .text;\n"
    )


if __name__ == "__main__":
    main()
