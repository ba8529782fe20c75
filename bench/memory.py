"""Large arguments, and every tool against every shape of reply: python -m bench.memory [MB]...

Each call has a new process. It prints the worst for each size, and fails if any call needs more than the limit.
"""

import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench.measure import BINARY, call, serving, show
from harness import pasted, shapes

LIMIT_MIB, LARGE_AT_ONCE = 128, 3
# The first sizes lie around the limits for what is held whole, and the last is beyond them all.
SIZES_MB = [3.5, 12, 150]


def peak(url: str, folder: Path, request: str, at_once: int = 1, timeout: str = "5s") -> tuple[float, bool]:
    """The process's peak in MiB, and whether the call was answered rather than refused."""
    flags = [f"--prometheus.url={url}", f"--alertmanager.url={url}", f"--prometheus.timeout={timeout}"]
    flags.append(f"--grafana.url={url}" if "audit_dashboards" in request else "--mcp.tools=all")
    with serving([BINARY, "--mcp.transport=http", "--web.listen-address=127.0.0.1:PORT", *flags], {}, folder) as server:
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (1 << 30,) * 2)

        def is_answered(_: int) -> bool:
            with suppress(RuntimeError):
                return bool(server.post(request))
            return False

        with ThreadPoolExecutor(at_once) as pool:
            answers = list(pool.map(is_answered, range(at_once)))
        return server.memory("VmHWM"), all(answers)


def arguments(folder: Path) -> list[str]:
    """Measures large arguments and configurations, and gives the cases that fail."""
    failed = []
    for name, case in pasted.CASES.items():
        with pasted.back_end(**case.back_end) as upstream:
            used, is_answered = peak(upstream.url, folder, call(case.tool, **case.arguments), case.at_once, "1m")
        show(f"memory for {name}, {'answered' if is_answered else 'refused'}", used, "MiB")
        if used > LIMIT_MIB * min(case.at_once, LARGE_AT_ONCE) or is_answered != (case.refusal is None):
            failed.append(f"{name}: {used:.0f} MiB")
    return failed


def main(sizes: list[float]) -> None:
    with tempfile.TemporaryDirectory() as work:
        over = arguments(Path(work))
        for size in sizes:
            peaks = []
            for shape in shapes.SHAPES:
                with shapes.back_end(shape, int(size * 1e6)) as upstream:
                    for tool, given in shapes.CALLS:
                        used, is_answered = peak(upstream.url, Path(work), call(tool, **given))
                        peaks.append((used, is_answered, f"{tool} {given} on {size:g} MB of {shape}"))
                        upstream.seen.clear()
                shapes.reply.cache_clear()
            worst, answered = max(peaks), sum(one[1] for one in peaks)
            show(f"most memory of {len(peaks)} calls, {answered} answered: {worst[2]}", worst[0], "MiB")
            over += [f"{what}: {used:.0f} MiB" for used, _, what in peaks if used > LIMIT_MIB]
    if over:
        sys.exit("\n".join([f"Over {LIMIT_MIB} MiB:", *over]))


if __name__ == "__main__":
    main([float(size) for size in sys.argv[1:]] or SIZES_MB)
