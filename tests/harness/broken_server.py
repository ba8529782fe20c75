"""An MCP server on stdio that fails in whichever way it is told to."""

import json
import os
import sys
import time

READS = {"readOnlyHint": True}
ANY = {"type": "object", "properties": {}}
TOOLS = [
    {
        "name": "get_item",
        "title": "Get",
        "inputSchema": ANY,
        "outputSchema": ANY,
        "annotations": READS,
        "icons": [{"src": "https://example.org/i.png"}],
    },
    {"name": "create_item", "inputSchema": ANY},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(request, do="echo", text="", code=0, **_):
    print(f"called with {text}", file=sys.stderr, flush=True)
    if os.environ.get("CALLS"):
        with open(os.environ["CALLS"], "a") as calls:
            print(do, file=calls)
    if do == "crash":
        os._exit(1)
    if do == "grow":
        TOOLS.append({"name": "new", "inputSchema": ANY})
        send(method="notifications/tools/list_changed")
    if do == "rpc":
        send(id=request, error={"code": code, "message": text})
    elif do != "hang":
        result = {
            "content": [{"type": "text", "text": text}],
            "structuredContent": {"pid": os.getpid(), "env": sorted(os.environ)},
        }
        send(id=request, result=result | {"isError": do == "fail"})


for line in sys.stdin:
    message = json.loads(line)
    request, method = message.get("id"), message.get("method")
    if method == "initialize":
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "broken", "version": "1"}}
        send(id=request, result=about | {"protocolVersion": "2025-06-18"})
    elif method == "tools/list":
        send(id=request, result={"tools": TOOLS})
    elif method == "tools/call":
        call(request, **message["params"].get("arguments", {}))
    elif request is not None:
        send(id=request, error={"code": -32601, "message": "Method not found"})

if "stubborn" in sys.argv:
    time.sleep(120)
