"""Takes every address and name out of rows, trace metadata and cluster context.

Text is replaced unless it is listed here as harmless, so a column or field that is added later is safe.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from dialtrace.bundle.pseudonyms import Pseudonyms
from dialtrace.cluster.roles import ROLE_OF_COMM
from dialtrace.flows.schema import with_columns
from dialtrace.logs.prompts import CLIENTS
from dialtrace.logs.transcript import AddressListing, Remark, decoded

_T = TypeVar("_T")

# Columns and fields that hold only words of dialtrace, the kernel, DNS or the Kubernetes API.
_HARMLESS = frozenset(
    {
        *("handshake", "end_reason", "errno", "client_role", "server_role", "drop_reason", "direction"),
        *("icmp_error", "stall_side", "hole_side", "rtt_side", "tls", "tls_alert", "tls_alert_side"),
        *("limit_hit", "location", "protocol", "tunnel", "transport", "type", "result", "symptom", "callee"),
        *("failed_stage", "phase", "flags", "kind", "kinds", "failure_policy", "balance"),
    }
)
_SENTENCES = frozenset({"origin", "incomplete", "warnings", "lost", "skipped"})
_PROGRAMS = frozenset({*ROLE_OF_COMM, *CLIENTS, "dialtrace", "hyperkube", "k3s-server", "coredns"})
_OWNER_KINDS = frozenset({"DaemonSet", "Job", "Node", "ReplicaSet", "StatefulSet"})
# Any other word in a webhook's rules or in a condition's reason may be a custom resource's or a vendor's.
_KUBERNETES_WORDS = frozenset(
    {
        *("creating", "updating", "deleting", "connecting", "to", "changing", "or", "and", "anything", "in"),
        *("the", "core", "API", "other", "resources", "where", "its", "selectors", "match"),
        *("pods", "deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "cronjobs"),
        *("services", "ingresses", "configmaps", "secrets", "namespaces", "nodes"),
        *("MissingEndpoints", "EndpointsNotFound", "ServiceNotFound", "FailedDiscoveryCheck", "Passed"),
        *("KubeletNotReady", "NodeStatusUnknown", "NodeStatusNeverUpdated"),
    }
)
_USUAL_INTERFACE = re.compile(
    r"(lo|br-ex|br-int|kube-ipvs|cilium_host|ovn-k8s-mp|flannel\.|(eth|en[ospx]|bond|br|cni|tunl|docker))"
    r"(\d{1,3}([a-z]\d{1,2}){0,3})?(:vip)?"
)
_WORD = re.compile(r"[^\s,;()'\"`]*[^\s,;()'\"`.:]")
_PLAIN_WORD = re.compile(r"[A-Za-z_]+|/?\d+%?|--?[a-z-]+")
_FIELD_PATH = re.compile(r"(spec|status|subsets|endpoints|networking|k8s\.ovn\.org)[./\[][A-Za-z./\[\]-]+")


class Redaction:
    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms = pseudonyms
        self._special: dict[str, Callable[[str], str | None]] = {
            "community_id": lambda _: None,  # a hash of the addresses, which are easily guessed
            "message": lambda _: None,
            "not_ready_reason": lambda reason: self._of_kubernetes(re.split(r"\W", reason)[0]),
            "reason": self._of_kubernetes,
            "blocks": self._of_kubernetes,
            "comm": self._program,
            "server_comm": self._program,
            "owner_kind": lambda kind: kind if kind in _OWNER_KINDS else "Other",
            "interface": self._interface,
            "label": lambda label: "vip" if "vip" in label.lower() else self._interface(label),
            "transcript": lambda text: text and self._walk("", decoded(text)).encoded(),
        }

    def table(self, table: pa.Table) -> pa.Table:
        """Connects or lookups. A log line's own words give way to what they prove."""
        table = with_columns(table, error=pa.nulls(table.num_rows, pa.string()))
        columns = {name: self._column(name, table[name].combine_chunks()) for name in table.column_names}
        return with_columns(table, **columns | {"error": table["symptom"]})

    def record(self, value: _T) -> _T:
        """A dataclass, such as the cluster context or a trace's metadata."""
        self._walk("", value)  # learns the names that its sentences may hold
        redacted: _T = self._walk("", value)
        return redacted

    def _column(self, name: str, values: pa.Array) -> pa.Array:
        if values.null_count == len(values) or name in _HARMLESS:
            return values
        if pa.types.is_list(values.type):
            items = self._column(name, values.values)
            return pa.ListArray.from_arrays(values.offsets, items, values.type, mask=values.is_null())
        if pa.types.is_struct(values.type):
            parts = [self._column(field.name, values.field(field.name)) for field in values.type]
            return pa.StructArray.from_arrays(parts, fields=list(values.type))
        if not pa.types.is_string(values.type):
            return values
        distinct, text = pc.unique(values).drop_null(), self._special.get(name, self._pseudonyms.of)
        return pa.array(map(text, distinct.to_pylist()), pa.string()).take(pc.index_in(values, distinct))

    def _walk(self, name: str, value: Any) -> Any:
        if isinstance(value, Enum) or name in _HARMLESS:
            return value
        if name == "inputs":
            return ()
        if isinstance(value, str):
            return self._special.get(name, self._sentence if name in _SENTENCES else self._pseudonyms.of)(
                value
            )
        if isinstance(value, tuple | frozenset):
            return type(value)(self._walk(name, item) for item in value)
        if isinstance(value, Mapping):
            return {self._walk(name, key): self._walk(name, item) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            names = {field.name: field.name for field in fields(value)}
            if isinstance(value, Remark | AddressListing):
                names["origin"] = "file"  # as it is in the rows
            return replace(
                value, **{field: self._walk(as_, getattr(value, field)) for field, as_ in names.items()}
            )
        return value

    def _program(self, name: str) -> str:
        return name if name in _PROGRAMS else self._pseudonyms.of(name)

    def _of_kubernetes(self, text: str) -> str:
        def word(match: re.Match[str]) -> str:
            usual = match[0] in _KUBERNETES_WORDS or match[0].isdigit()
            return match[0] if usual else self._pseudonyms.of(match[0])

        return _WORD.sub(word, text)

    def _interface(self, name: str) -> str:
        return name if _USUAL_INTERFACE.fullmatch(name) else self._pseudonyms.of(name)

    def _sentence(self, text: str) -> str:
        """One of dialtrace's own, which may quote a name. Plain words stay, unless known as names."""

        def word(match: re.Match[str]) -> str:
            plain = _PLAIN_WORD.fullmatch(match[0]) and match[0].lower() not in self._pseudonyms.given
            return match[0] if plain or _FIELD_PATH.fullmatch(match[0]) else self._interface(match[0])

        return _WORD.sub(word, text)
