"""The kernel's reasons for dropping a packet, and which of them are part of normal life."""

from enum import IntEnum

from dialtrace.probes.btf import KernelTypes


class ReasonClass(IntEnum):
    """As `enum reason_class` in bpf/events.h."""

    FAULT = 0
    BENIGN = 1
    NO_SOCKET = 2  # for a SYN, a refusal and not a drop
    UNSPECIFIED = 3


# Copies and leftovers: a frame flooded to the wrong host, a packet sniffer's clone, an emptied queue.
_BENIGN = frozenset(
    {
        "SKB_NOT_DROPPED_YET",
        "SKB_CONSUMED",
        "BRIDGE_INGRESS_STP_STATE",
        "NO_TX_TARGET",
        "OTHERHOST",
        "PACKET_SOCK_ERROR",
        "QUEUE_PURGE",
        "SOCKET_CLOSE",
        "TAP_FILTER",
        "TAP_TXFILTER",
        "UNHANDLED_PROTO",
    }
)
# TCP discards duplicates, old ACKs and resets as it works. Only these of its reasons mean trouble.
_TCP_FAULTS = ("TCP_LISTEN_OVERFLOW", "TCP_CSUM", "TCP_MINTTL", "TCP_MD5", "TCP_AO", "TCP_AUTH")


def class_of(name: str | None) -> ReasonClass:
    if name == "NO_SOCKET":
        return ReasonClass.NO_SOCKET
    if name == "NOT_SPECIFIED":
        return ReasonClass.UNSPECIFIED
    if name is None or name in _BENIGN or (name.startswith("TCP_") and not name.startswith(_TCP_FAULTS)):
        return ReasonClass.BENIGN
    return ReasonClass.FAULT


def drop_reasons(types: KernelTypes) -> dict[int, str]:
    """Names by number. The numbers change from one kernel to the next."""
    names = types.enum("skb_drop_reason") | types.enum("ovs_drop_reason", module="openvswitch")
    return {code: name.removeprefix("SKB_DROP_REASON_") for code, name in names.items()}
