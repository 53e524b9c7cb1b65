"""Proxies, certificates and connections. 127.0.0.2 and `*.localhost` stand for other machines."""

import gzip
import os
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from testkit.harness.scripted import HANG, result, scripted
from tilesat.clients import Client, NoAnswer
from tilesat.clients.transport import remote
from tilesat.clients.transport.address import Address
from tilesat.clients.transport.curl import Connections

pytestmark = pytest.mark.usefixtures("no_proxies")


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(remote, "RETRIES", 0)


@pytest.mark.parametrize(
    "variables", ["http_proxy no_proxy", "HTTP_PROXY NO_PROXY", "ALL_PROXY no_proxy"]
)
@pytest.mark.parametrize(
    ("host", "exempt", "direct"),
    [
        ("127.0.0.2", "", False),
        ("127.0.0.2", "*", True),
        ("127.0.0.2", "fd00::/8, 127.0.0.0/8", True),
        ("127.0.0.2", "127.0.0.0/31,fd00::/8", False),
        ("127.0.0.2", "127.0.0.2:{port}", True),
        ("127.0.0.2", "127.0.0.2:1", False),
        ("[::ffff:7f00:2]", "::ffff:0:0/96", True),
        ("[::ffff:7f00:2]", "fd00::/8", False),
        ("a.farm.localhost", ".farm.localhost", True),
        ("a.farm.localhost", "FARM.localhost:{port}", True),
        ("a.farm.localhost", "arm.localhost", False),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_decides_who_sees_the_module(variables, host, exempt, direct, monkeypatch):
    bound = "127.0.0.2" if "2" in host[-2:] else "127.0.0.1"
    with scripted(result, host=bound) as server, scripted(result) as proxy:
        port = server.url.rpartition(":")[2]
        for name, value in zip(variables.split(), (proxy.url, exempt), strict=True):
            monkeypatch.setenv(name, value.format(port=port))
        assert Client(f"http://{host}:{port}").solve("module").status == "optimal"
    assert (len(server.bodies), len(proxy.bodies)) == (direct, not direct)


def test_a_socks_proxy_is_asked_for_the_server(monkeypatch):
    def socks(listener):
        connection, _ = listener.accept()
        with connection:
            connection.recv(64)
            connection.sendall(b"\5\0")
            return connection.recv(64)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(60)
        asked = threads.submit(socks, listener)
        monkeypatch.setenv("all_proxy", f"socks5h://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(NoAnswer):
            Client(f"http://farm.localhost:{listener.getsockname()[1]}").solve("module")
        assert b"farm.localhost" in asked.result()


@pytest.mark.parametrize("proxy", ["http://ci:s3cret@127.0.0.1:x", "gopher://ci:s3cret@127.0.0.1"])
def test_a_mistyped_proxy_is_no_answer_and_keeps_its_password(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy)
    with scripted(result, host="127.0.0.2") as server, pytest.raises(NoAnswer) as raised:
        Client(server.url).solve("module")
    assert "s3cret" not in str(raised.value) and not server.bodies


def test_a_certificate_is_checked_against_ssl_cert_file(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*making.split(), *names], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with scripted(result, tls=tls) as server, scripted(result) as plain:
        with pytest.raises(NoAnswer, match="certificate"):
            Client(server.url).solve("module")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert Client(server.url).solve("module").status == "optimal"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone"))
        assert Client(plain.url).solve("module").status == "optimal"


def test_a_large_module_is_compressed_for_another_machine():
    with scripted(result, host="127.0.0.2") as server:
        Client(server.url).solve(module := " " * 100_000)
    assert len(server.bodies[0]) < 1000 and module.encode() in gzip.decompress(server.bodies[0])


def test_a_forked_process_never_shares_its_parents_connections(monkeypatch):
    with scripted() as server:
        connections = Connections(Address(server.url, None))
        for _ in range(2):
            connections.exchange("GET", "/", b"", {}, 60)
    assert len(connections._idle) == 1
    monkeypatch.setattr("os.getpid", lambda: -1)
    assert not connections._idle


def test_ctrl_c_ends_a_wait():
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGUSR1)
        return HANG

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with scripted(interrupt) as server, pytest.raises(KeyboardInterrupt):
            Client(server.url).solve("module", timeout_s=3600)
    finally:
        signal.signal(signal.SIGUSR1, before)
