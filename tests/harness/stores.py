"""A real Redis, and moto for DynamoDB, CloudWatch Logs, Secrets Manager, SSM and STS."""

import sys
import uuid
from contextlib import contextmanager

import boto3
import redis

from demo.stack import free_port, get, running, wait_for

# moto checks a condition and then writes with no lock between, so it is served one request at a time.
MOTO = """
import sys
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app))
"""


@contextmanager
def redis_server(folder, port=None, flags=()):
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder, *flags]
    with running(command, folder / "redis.log") as process:
        wait_for("Redis", lambda: (folder / "redis.log").read_text().count("Ready to accept"))
        process.url, process.port, process.client = f"redis://127.0.0.1:{port}", port, redis.Redis("127.0.0.1", port)
        yield process
    (folder / "redis.log").unlink()


class Aws:
    def __init__(self, url):
        self.env = {"AWS_ENDPOINT_URL": url}

    def client(self, service):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing-secret"}
        return boto3.client(service, "us-east-1", endpoint_url=self.env["AWS_ENDPOINT_URL"], **keys)

    def table(self, name=None):
        name = name or f"t{uuid.uuid4().hex}"
        self.client("dynamodb").create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
            AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in ["pk", "sk"]],
            BillingMode="PAY_PER_REQUEST",
        )
        return name


@contextmanager
def moto(folder):
    port = free_port()
    with running([sys.executable, "-c", MOTO, port], folder / "moto.log"):
        wait_for("moto", lambda: get(f"http://127.0.0.1:{port}/moto-api/"))
        yield Aws(f"http://127.0.0.1:{port}")
