"""The `/` filter: words that must all hold for a connection. See `pages/help.py` for the grammar."""

import difflib
import ipaddress
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.cluster.names import Names, role_title
from dialtrace.errors import DialtraceError
from dialtrace.flows.schema import SCHEMA, EndReason, Location
from dialtrace.flows.summary import FAILURES, RESULTS

Test = Callable[[pa.Table, Names], Any]  # a mask with no nulls

_CLIENT_IPS, _SERVER_IPS = ("client_ip", "snat_ip"), ("server_ip", "backend_ip")
_NODES = ("node", "client_node", "server_node")
_TYPES = {column.name: column.type for column in SCHEMA} | {"result": pa.string(), "broke": pa.bool_()}
_FIELDS: dict[str, tuple[str, ...]] = {
    name: (name,)
    for name, kind in _TYPES.items()
    if pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
} | {
    "port": ("server_port", "backend_port", "client_port"),
    "node": _NODES,
    "ip": (*_CLIENT_IPS, *_SERVER_IPS),
    "client": (*_CLIENT_IPS, "client_node", "client_role", "comm", "pod"),
    "server": (*_SERVER_IPS, "server_name", "server_node", "server_role"),
    "role": ("client_role", "server_role"),
    "handshake": ("result",),
    "outcome": ("result",),
    "name": ("server_name", "sni"),
    "rtt": ("rtt_us",),
    "process": ("comm", "server_comm"),
    "latency": ("connect_us",),
    "retries": ("syn_retries",),
}
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "result": {value: (value,) for value in RESULTS} | {"failed": FAILURES},
    "end_reason": {value: (value,) for value in EndReason},
    "location": {value: (value,) for value in Location},
}
_PLAIN_TEXT = (
    *_FIELDS["ip"],
    *_NODES,
    *_FIELDS["role"],
    *("server_name", "proxy_target", "origin", "error"),
    *("result", "errno", "sni", "comm", "namespace", "pod", "drop_reason", "tls_alert", "location"),
)
_COMPARISONS = {">=": "greater_equal", "<=": "less_equal", ">": "greater", "<": "less", "": "equal"}
_UNITS_US = {"us": 1, "ms": 1_000, "s": 1_000_000}

# Up to four hex digits before a colon begin an IPv6 address, not a field.
_FIELD = re.compile(r"(?![0-9a-f]{1,4}:)([a-z_]+)(?:[:=]|(?=[<>]))(.*)", re.IGNORECASE | re.DOTALL)
_ENDPOINT = re.compile(r"(?:\[(.+)\]|([^:]*)):([0-9]{1,5})")
_NUMBER = re.compile(r"(>=|<=|>|<|)([0-9]{1,12}(?:\.[0-9]+)?)([a-z]*)")


@dataclass(frozen=True)
class Filter:
    text: str = ""
    tests: tuple[Test, ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        return bool(self.tests)

    def mask(self, rows: pa.Table, names: Names) -> Any:
        return _all(self.tests)(rows, names)


def parse(text: str) -> Filter:
    """Raises DialtraceError with a sentence that fits under the prompt."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise DialtraceError("A quote is not closed, or a backslash ends the line.") from None
    return Filter(text.strip(), tuple(_word(word) for word in words if word))


def _word(word: str) -> Test:
    if word[0] in "-!" and len(word) > 1:
        test = _term(word[1:])
        return lambda rows, names: pc.invert(test(rows, names))
    return _term(word)


def _term(word: str) -> Test:
    if word.lower() in ("and", "or", "not", "&&", "||"):
        raise DialtraceError("Words must all hold. For 'or' write port:443,6443; for 'not', -port:443.")
    match = _FIELD.fullmatch(word)
    if not match:
        return _plain(word.lower())
    name, values = match[1].lower(), [value for value in match[2].lower().split(",") if value]
    if name not in _FIELDS:
        close = difflib.get_close_matches(name, _FIELDS, n=1)
        hint = f"Did you mean {close[0]}:?" if close else "Try port: handshake: node: client: server: or sni:"
        raise DialtraceError(f"There is no field '{name}'. {hint}")
    if not values:
        choices = _CHOICES.get(_FIELDS[name][0])
        raise DialtraceError(f"{name}: needs a value{': ' + ', '.join(choices) if choices else ''}.")
    return _any(_field(name, value) for value in values)


def _field(name: str, value: str) -> Test:
    columns = _FIELDS[name]
    if choices := _CHOICES.get(columns[0]):
        chosen = [one for choice, ones in choices.items() if choice.startswith(value) for one in ones]
        if not chosen:
            raise DialtraceError(f"'{value}' is no {name}. Use {', '.join(choices)}.")
        return lambda rows, _: pc.is_in(rows[columns[0]], pa.array(chosen, pa.string()))
    if pa.types.is_boolean(_TYPES[columns[0]]):
        if value not in ("true", "false"):
            raise DialtraceError(f"{name}: takes true or false, not '{value}'.")
        return _compared(columns, "equal", value == "true")
    if pa.types.is_integer(_TYPES[columns[0]]):
        return _number(name, columns, value)
    if name in ("ip", "client", "server") and (test := _endpoint(value, columns)):
        return test
    return _text(columns, value, whole_names=True)


def _number(name: str, columns: tuple[str, ...], value: str) -> Test:
    match, timed = _NUMBER.fullmatch(value), columns[0].endswith("_us")
    units = (_UNITS_US if timed else {}) | ({} if name in ("latency", "rtt") else {"": 1})
    if not match or match[3] not in units:
        example = f"a time, as in {name}>100ms" if timed else "a number"
        raise DialtraceError(f"{name}: takes {example}, not '{value}'.")
    number = round(float(match[2]) * units[match[3]])
    if columns[0].endswith("_port") and number > 65535:
        raise DialtraceError(f"{number} is no port: they end at 65535.")
    # Every client has some high port, so a range of ports means the server's.
    return _compared(columns[:1] if match[1] else columns, _COMPARISONS[match[1]], number)


def _plain(word: str) -> Test:
    if test := _endpoint(word, _FIELDS["ip"]):
        return test
    tests = [_text(_PLAIN_TEXT, word, whole_names=False)]
    if re.fullmatch("[0-9]{1,9}", word):
        tests.append(_compared((*_FIELDS["port"], "pid"), "equal", int(word)))
    return _any(tests)


def _endpoint(word: str, columns: tuple[str, ...]) -> Test | None:
    """HOST:PORT, where both belong to the same end."""
    match = _ENDPOINT.fullmatch(word)
    if not match or re.fullmatch("[0-9a-f]{1,4}", match[2] or ""):
        return None
    host, port = match[1] or match[2], int(match[3])
    return _any(
        _all([_text((ip,), host, whole_names=True), _compared((ip[:-2] + "port",), "equal", port)])
        for ip in columns
        if ip.endswith("_ip")
    )


def _compared(columns: tuple[str, ...], function: str, value: int) -> Test:
    def on(column: str) -> Test:
        return lambda rows, _: pc.fill_null(pc.call_function(function, [rows[column], value]), False)

    return _any(map(on, columns))


def _text(columns: tuple[str, ...], wanted: str, *, whole_names: bool) -> Test:
    network = _network(wanted)

    def like(text: str | None, whole: bool = False) -> bool:
        text = (text or "").lower()
        if "*" in wanted:
            return bool(text) and fnmatchcase(text, wanted.replace("[", "[[]"))
        # master-1 must not bring master-10, but does bring master-1.example.com.
        return text == wanted or text.startswith(wanted + ".") if whole else wanted in text

    def matches(column: str, value: str, names: Names) -> bool:
        if column.endswith("_ip"):
            if network:
                address = _network(value)
                return address is not None and address.network_address in network
            whole = whole_names and names.node_of(value) == names.of(value)
            return like(value) or like(names.of(value), whole)
        if column.endswith("_role"):
            return like(value) or like(role_title(value))
        return like(value, whole_names and column in _NODES)

    def on(column: str) -> Test:
        def test(rows: pa.Table, names: Names) -> Any:
            values = pc.unique(rows[column]).drop_null().to_pylist()
            chosen = [value for value in values if matches(column, value, names)]
            return pc.is_in(rows[column], pa.array(chosen, pa.string()))

        return test

    return _any(map(on, columns))


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    """A whole address or a CIDR. "fd00::" is more likely the start of an address than an address."""
    try:
        return None if text.endswith("::") else ipaddress.ip_network(text.strip("[]"), strict=False)
    except ValueError:
        return None


def _any(tests: Iterable[Test]) -> Test:
    each = list(tests)
    return lambda rows, names: reduce(pc.or_, (test(rows, names) for test in each))


def _all(tests: Iterable[Test]) -> Test:
    each = list(tests)
    return lambda rows, names: reduce(pc.and_, (test(rows, names) for test in each))
