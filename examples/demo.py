"""Lowers the unhinted softmax with no GPU, through a real server, and shows what it chose."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import httpx
from jax.experimental.mosaic.gpu import utils
from rich.console import Console
from rich.table import Table
from softmax import TILE, softmax

from tilesat.clients import mosaic_gpu


def start_server(data_dir):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    program = Path(sys.executable).with_name("tilesat")
    command = [program, "serve", "--port", str(port), "--workers", "1", "--data-dir", data_dir]
    server, url = subprocess.Popen(command, stderr=subprocess.DEVNULL), f"http://127.0.0.1:{port}"
    while server.poll() is None:
        try:
            httpx.get(f"{url}/healthz")
            return server, url
        except httpx.TransportError:
            time.sleep(0.1)
    sys.exit("the server did not start; run `tilesat serve` to see why")


def show(result):
    table = Table("source", "op", "value", "layout")
    letters = {}
    ops = {op.index: op for op in result.view.ops}
    for value in (value for value in result.view.values if value.layout):
        op = ops[value.op]
        where = f"{Path(op.location.file).name}:{op.location.line}" if op.location else ""
        shape = value.type.partition("<")[2].partition(",")[0].removesuffix(">")
        letter = letters.setdefault(value.layout, chr(ord("A") + len(letters)))
        table.add_row(where, op.name.partition(".")[2], shape, letter)
    Console().print(table)
    for layout, letter in letters.items():
        print(f"{letter}: {layout}")


def main():
    with tempfile.TemporaryDirectory() as data_dir:
        server, url = start_server(data_dir)
        try:
            hopper = mock.patch.object(utils, "_infer_arch", lambda: (9, 0))
            with hopper, mosaic_gpu.install(url, on_error="raise", view=True) as hook:
                softmax.trace(TILE).lower(lowering_platforms=("cuda",))
        finally:
            server.terminate()
            server.wait()
    (result,) = hook.results
    show(result)
    print(f"{url} answered {result.status} for {result.target}, at a cost of {result.cost}.")
    print("JAX's own lowering accepted these layouts.")


if __name__ == "__main__":
    main()
