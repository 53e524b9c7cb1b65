"""The service on loopback: cache hits, the price of a miss, memory, fairness, and a second node.

The modules are the realistic Mosaic GPU kernels, as the hook sends them. The load comes from this
process, which shares the machine with the server. `cluster` needs redis-server.
"""

import argparse
import asyncio
import itertools
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from testkit.harness.farm import Node, Redis, Server, solving, until
from testkit.inputs.small_modules import slow, squares, tangled
from tilesat.clients import Client
from tilesat.service import engine
from tilesat.service.schemas import Request

CLIENTS = 16
_numbers = itertools.count()


def unseen(module):
    """The same work, under a name that the cache has not met."""
    return module.replace('sym_name = "', f'sym_name = "n{next(_numbers)}_', 1)


def post(module):
    body = Request(module=module).model_dump_json().encode()
    head = "POST /v1/solve HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


async def load(server, requests):
    """Each of the clients sends its next request once it has the last answer."""
    seconds, hits = [], 0

    async def client():
        nonlocal hits
        reader, writer = await asyncio.open_connection("127.0.0.1", server.http.base_url.port)
        for request in requests:
            start = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            seconds.append(time.perf_counter() - start)
            assert head.startswith(b"HTTP/1.1 200"), body
            hits += b'"cached":true' in body
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return len(seconds) / (time.perf_counter() - start), sorted(seconds), hits


def hits(folder, modules, count=5000):
    with Server(folder, workers=2) as server:
        for module in modules:
            server.solve(module)
        health = [b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"]
        for title, requests in (("/healthz", health), ("cache hits", list(map(post, modules)))):
            cpu = server.metric("process_cpu_seconds_total")
            stream = itertools.islice(itertools.cycle(requests), count)
            rate, seconds, cached = asyncio.run(load(server, stream))
            cpu = server.metric("process_cpu_seconds_total") - cpu
            print(
                f"{title:12}{rate:6.0f} a second, median {1e3 * seconds[count // 2]:.1f} ms,"
                f" p99 {1e3 * seconds[count * 99 // 100]:.1f} ms;"
                f" {1e3 * cpu / count:.2f} ms of the server's CPU each"
            )
        assert cached == count


def misses(folder, modules, rounds=3):
    with Server(folder) as server:
        here, there = Client(), Client(server.url)
        ways = {
            "the engine alone": lambda module: engine.solve(Request(module=module)),
            "in process, cache=False": lambda module: here.solve(module, cache=False),
            "in process, a miss": here.solve,
            "in process, a moved hit": lambda module: here.solve(module, name="moved"),
            "in process, a hit": here.solve,
            "over HTTP, a miss": there.solve,
        }
        seconds = {way: [[] for _ in modules] for way in ways}
        for _ in range(rounds + 1):
            for number, module in enumerate(map(unseen, modules)):
                for way, solve in ways.items():
                    start = time.perf_counter()
                    result = solve(module)
                    seconds[way][number].append(time.perf_counter() - start)
                    assert result.cached == way.endswith("hit")
    # The first round only warms each process's tables.
    typical = {way: [statistics.median(runs[1:]) for runs in seconds[way]] for way in ways}
    for way, times in typical.items():
        added = [ours - bare for ours, bare in zip(times, typical["the engine alone"], strict=True)]
        print(
            f"{way:26}{1e3 * statistics.median(times):6.1f} ms;"
            f" adds {1e3 * statistics.median(added):5.1f} ms, at most {1e3 * max(added):5.1f}"
        )


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def memory(folder, modules, miss_every=10):
    """With a small cache and history, so that both are evicting."""
    with Server(folder, workers=2, cache_bytes=4 << 20, history_bytes=4 << 20) as server:
        sent = (
            post(unseen(module) if number % miss_every == 0 else module)
            for number, module in enumerate(itertools.cycle(modules))
        )
        print("requests  misses  server MB  workers MB  disk MB")
        missed = 0
        for done in range(2000, 10_001, 2000):
            missed += 2000 - asyncio.run(load(server, itertools.islice(sent, 2000)))[2]
            own, everyone = megabytes(server.process.pid), sum(map(megabytes, server.family()))
            disk = sum(file.stat().st_size for file in (server.folder / "data").iterdir()) / 1e6
            print(f"{done:8}{missed:8}{own:11.1f}{everyone - own:12.1f}{disk:9.1f}")


def cluster(folder, _, count=12):
    """On kernels of 5,000 ops: the realistic ones are over too soon to keep a node busy."""
    rates = []
    with ExitStack() as stack, ThreadPoolExecutor(4) as threads:
        redis = stack.enter_context(Redis(folder / "redis"))
        server = stack.enter_context(Server(folder, "--broker", redis.url))

        def solve_many(count):
            start = time.perf_counter()
            fresh = [slow(f"n{next(_numbers)}") for _ in range(count)]
            for result in threads.map(server.solve, fresh):
                assert result["status"] == "optimal" and not result["cached"]
            return count / (time.perf_counter() - start)

        for nodes in (1, 2):
            stack.enter_context(Node(folder / f"node{nodes}", redis.url))
            solve_many(nodes)
            rates.append(solve_many(count))
            print(f"{nodes} node(s) of one process: {rates[-1]:.2f} solves a second")
    print(f"two nodes give {rates[1] / rates[0]:.2f}x the throughput of one")


def _under_load(server, workers, count):
    a, b = ({"authorization": f"Bearer {name * 24}"} for name in "ab")

    def small():
        start = time.perf_counter()
        server.post(squares(f"n{next(_numbers)}"), headers=b).raise_for_status()
        return time.perf_counter() - start

    small()
    for way in ("cancelled", "abandoned"):
        busy, module = solving(workers), tangled(way)
        if way == "cancelled":
            job = server.post(module, "/v1/jobs", a, presolve=False).json()["id"]
            busy()
            server.http.delete(f"/v1/jobs/{job}", headers=a)
        else:
            with suppress(httpx.ReadTimeout):
                server.http.post("/v1/solve?presolve=0", content=module, headers=a, timeout=1)
        print(f"  a request right after a solve is {way}: {small():.2f} s")
    requests = [{"module": squares(f"n{next(_numbers)}", ops=600)} for _ in range(count)]
    start = time.perf_counter()
    batch = server.http.post("/v1/batches", json={"requests": requests}, headers=a).json()
    waits = [time.sleep(0.5) or small() for _ in range(20)]
    paths = [f"/v1/jobs/{job['id']}?wait_s=30" for job in batch["jobs"]]
    until(lambda: server.http.get(paths[-1], headers=a).json()["result"], 3600)
    whole = time.perf_counter() - start
    jobs = [server.http.get(path, headers=a).json() for path in paths]
    work = [sum(job["result"]["stats"]["seconds"].values()) for job in jobs]
    print(
        f"  {count} jobs of {statistics.mean(work):.3f} s: {whole / sum(work):.2f}x their work,"
        f" {max(job['attempts'] for job in jobs)} attempt each;"
        f" a request beside them {statistics.median(waits):.3f} s, at most {max(waits):.3f} s"
    )


def fairness(folder, _, count=1000):
    """One worker, and two tokens."""
    folder.mkdir()
    (tokens := folder / "tokens").write_text(f"{'a' * 24}\n{'b' * 24}\n")
    print("one machine")
    with Server(folder / "alone", token_file=tokens) as server:
        _under_load(server, server, count)
    print("a cluster")
    with (
        Redis(folder / "redis") as redis,
        Node(folder / "node", redis.url) as node,
        Server(folder / "server", token_file=tokens, broker=redis.url) as server,
    ):
        _under_load(server, node, count)


def main():
    parts = {part.__name__: part for part in (hits, misses, memory, cluster, fairness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--all-misses", action="store_true", help="for memory; takes minutes")
    arguments = parser.parse_args()
    from testkit.kernels.mosaic_gpu import HOPPER, names_in
    from testkit.kernels.mosaic_gpu.lowering import module_of

    modules = [module_of(name) for name in names_in("realistic", arch=HOPPER)]
    print(f"{len(modules)} modules, median {statistics.median(map(len, modules)) / 1e3:.0f} KB")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILESAT_DATA_DIR"] = folder
        os.environ.pop("TILESAT_URL", None)
        for name in [arguments.only] if arguments.only else parts:
            print(f"\n{name}")
            more = [1] if name == "memory" and arguments.all_misses else []
            parts[name](Path(folder, name), modules, *more)


if __name__ == "__main__":
    main()
