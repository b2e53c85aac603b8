"""Real conversations of every kind that goes on after a handshake, and a small resolver."""

import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.lab.traffic import family_of, fetch, reset

API_NAME = "api-int.lab.example"
PAUSE_S = 1.5
_TYPES = {"A": 1, "AAAA": 28}
_SERVFAIL, _NXDOMAIN = 2, 3


def all_at_once(*actions):
    with ThreadPoolExecutor(len(actions)) as pool:
        return [future.result() for future in [pool.submit(action) for action in actions]]


def say_nothing(connection):
    while connection.recv(4096):
        pass


def answer_once(connection):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 200 \r\ncontent-length: 0\r\n\r\n")
    say_nothing(connection)


def close_when_idle(connection, close=socket.socket.close):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 200 \r\ncontent-length: 0\r\n\r\n")
    time.sleep(PAUSE_S)
    close(connection)


def reset_when_idle(connection):
    close_when_idle(connection, reset)


def refuse_connect(connection):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 403 Forbidden\r\nset-cookie: hunter2\r\ncontent-length: 0\r\n\r\n")
    say_nothing(connection)


def ask_proxy(host, address, port, target):
    with host.dial(address, port) as connection:
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nproxy-authorization: hunter2\r\n\r\n".encode())
        connection.recv(4096)


def wait_in_vain(host, address, port, answered_first=False, **options):
    with host.dial(address, port, **options) as connection:
        if answered_first:
            fetch(connection)
        connection.sendall(b"GET /watch HTTP/1.1\r\n" + bytes(200))
        time.sleep(PAUSE_S)
        if options.get("tls"):  # or the server would send an alert to a socket that has gone
            reset(connection)


def fetch_twice(host, address, port):
    with host.dial(address, port) as connection:
        fetch(connection)
        time.sleep(PAUSE_S)
        fetch(connection)
        time.sleep(0.1)


def stay_idle(host, address, port):
    with host.dial(address, port) as connection, suppress(ConnectionResetError):
        fetch(connection)
        connection.recv(1)


def distrust(host, address, port):
    """Rejects the lab's certificate, as a client with the wrong CA does."""
    return host.request(address, port, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), sni=API_NAME)


def _query(name, kind):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    identity = hash((name, kind)) % 65536
    return struct.pack(">6H", identity, 0x100, 1, 0, 0, 0) + labels + struct.pack(">xHH", _TYPES[kind], 1)


def look_up(host, resolver, name, kind="A", *, tcp=False, tries=1, timeout_s=5.0, port=53):
    """True if an answer came."""
    query = _query(name, kind)
    with host.entered():
        asker = socket.socket(family_of(resolver), socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
    with asker:
        asker.settimeout(timeout_s)
        asker.connect((resolver, port))
        for _ in range(tries):
            with suppress(OSError):
                asker.send(struct.pack(">H", len(query)) * tcp + query)
                return bool(asker.recv(4096))
    return False


def serve_names(host, *addresses):
    """Gives every name these addresses, unless it has `missing`, `broken` or `silent` in it."""

    def reply(query):
        code = _NXDOMAIN if b"missing" in query else _SERVFAIL if b"broken" in query else 0
        [kind] = struct.unpack(">H", query[-4:-2])
        packed = [socket.inet_pton(family_of(address), address) for address in addresses if not code]
        found = [each for each in packed if (len(each) == 4) == (kind == _TYPES["A"])]
        records = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, 30, len(each)) + each for each in found)
        return query[:2] + struct.pack(">5H", 0x8180 | code, 1, len(found), 0, 0) + query[12:] + records

    def over_tcp(connection):
        answer = reply(connection.recv(4096)[2:])
        connection.sendall(struct.pack(">H", len(answer)) + answer)
        say_nothing(connection)

    def over_udp(listener):
        with listener, suppress(OSError):
            while (received := listener.recvfrom(4096))[0]:
                if b"silent" not in received[0]:
                    listener.sendto(reply(received[0]), received[1])

    def stop(listener):
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)

    host.serve(53, handler=over_tcp)
    for address in host.addresses:
        with host.entered():
            listener = socket.socket(family_of(address), socket.SOCK_DGRAM)
        listener.bind((address, 53))
        host.lab.cleanup.callback(stop, listener)
        threading.Thread(target=over_udp, args=[listener], daemon=True).start()
