"""The worker under real workerd."""

from contextlib import contextmanager

from demo import edge
from demo.stack import free_port, running, wait_for
from harness.servers import Endpoint, as_variables, environment


@contextmanager
def worker(folder, *flags, env=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    port, log = free_port(), folder / "worker.log"
    with running(
        edge.command(folder, port, as_variables(*flags) | (env or {}), **options), log, env=environment(folder)
    ) as process:
        endpoint = Endpoint(f"http://127.0.0.1:{port}", log, process)
        wait_for("workerd", lambda: process.poll() is not None or endpoint.http("GET", "/-/healthy"))
        assert process.poll() is None, log.read_text()
        yield endpoint
