"""Reaching Redis: the password stays unsaid, the certificate is checked, a failover is followed."""

import shutil
import socket
import subprocess
import traceback

import pytest

from testkit.harness.farm import Node, Redis, Server, free_port, until
from testkit.harness.missing import missing_program
from testkit.harness.servers import run_tilesat
from testkit.inputs.small_modules import squares
from tilesat.encoders.errors import InputError
from tilesat.service.settings import Settings
from tilesat.service.store import open_store
from tilesat.service.store.interface import StoreError
from tilesat.service.workers import node


def failure(url):
    """All that Python would print of it."""
    with pytest.raises((InputError, StoreError, ValueError)) as caught:
        open_store(Settings(broker=url)).jobs.trim()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "password", ["sEcr/eT", "sEcr#eT", "sEcr?eT", "sEcr?eT=1", "[sEcr]eT", "1?sEcr=eT", "1/sEcr"]
)
@pytest.mark.parametrize("scheme", ["redis", "rediss", "redsi"])
def test_a_url_that_cannot_be_read_is_not_quoted(scheme, password):
    said = failure(f"{scheme}://:{password}@127.0.0.1:{free_port()}")
    assert "sEcr" not in said and ("percent-encode" in said or "pattern" in said)


@pytest.mark.parametrize(
    "arguments",
    [
        ("worker", "--broker", "redis://:sEcr/eT@127.0.0.1"),
        ("worker", "redis://:sEcret@127.0.0.1"),
        ("serve", "--port", "0", "--token-file", "sEcret"),
    ],
)
def test_a_command_that_cannot_start_says_no_secret_and_fails(arguments):
    run = run_tilesat(*arguments, timeout=120)
    assert run.returncode == 2 and "sEcr" not in run.stdout + run.stderr


def test_a_redis_that_quotes_the_password_is_not_quoted(tmp_path):
    with Redis(tmp_path, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "") as redis:
        said = failure(redis.url.replace("//", "//:sEcret@"))
    assert "unknown command" in said and "sEcr" not in said


def test_tls_checks_the_authority_and_the_name_before_it_signs_in(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        missing_program("openssl is missing")
    certificate, key, port = tmp_path / "redis.pem", tmp_path / "redis.key", free_port()
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=a -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-out", certificate, "-keyout", key], check=True)
    files = "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"
    url = f"rediss://:sEc%2Fret@127.0.0.1:{port}/0"
    with Redis(tmp_path, "--tls-port", port, *files, "--requirepass", "sEc/ret"):
        assert "CERTIFICATE_VERIFY_FAILED" in failure(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert "Hostname mismatch" in failure(url.replace("127.0.0.1", "localhost"))
        assert "sEc" not in failure(url.replace("ret@", "@"))
        assert open_store(settings := Settings(broker=url)).jobs.trim() == 0
    assert "sEc" not in repr(settings)


def test_connections_leave_a_primary_that_has_become_a_replica(tmp_path, monkeypatch):
    with Redis(tmp_path / "old") as old, Redis(tmp_path / "new") as new:
        cache = open_store(Settings(broker=old.url)).cache
        cache.put("key", b"before")
        old.client().replicaof("127.0.0.1", new.port)
        resolve = socket.getaddrinfo
        monkeypatch.setattr(socket, "getaddrinfo", lambda h, _, *more: resolve(h, new.port, *more))
        with pytest.raises(StoreError, match="read only"):
            cache.put("key", b"during")
        cache.put("key", b"after")
        assert cache.get("key", touch=False) == b"after"


def test_a_node_outlives_a_failover(tmp_path):
    with Redis(tmp_path / "redis") as redis, socket.create_server(("127.0.0.1", 0)) as silent:
        worker, server = Node(tmp_path / "n", redis.url), Server(tmp_path, "--broker", redis.url)
        with worker, server:
            redis.client().replicaof(*silent.getsockname())
            until(lambda: "read only" in worker.log.read_text())
            redis.client().replicaof("NO", "ONE")
            assert server.solve(squares())["status"] == "optimal"


def test_a_node_whose_heart_fails_ends_with_the_error(monkeypatch):
    class Idle:
        async def warm(self):
            pass

        async def capacity(self):
            raise MemoryError

        def close(self):
            pass

    monkeypatch.setattr(node, "Workers", lambda *_, **__: Idle())
    monkeypatch.setattr(node, "log_as_json", lambda: None)
    with pytest.raises(ExceptionGroup) as caught:
        node.work(Settings(broker=f"redis://127.0.0.1:{free_port()}"))
    assert caught.group_contains(MemoryError)
