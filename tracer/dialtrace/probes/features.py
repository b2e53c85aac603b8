"""The tracepoints that the probes attach to, and what a trace lacks without each."""

from collections.abc import Collection

from dialtrace.flows.tick import Capability

ESSENTIAL = "inet_sock_set_state"

OPTIONAL = {
    "sys_exit": "connects that fail at once, such as those with no route",
    "inet_sk_error_report": "the errno of some ICMP errors",
    "tcp_retransmit_skb": "stalls and SYN retries as they happen",
    "tcp_retransmit_synack": "SYN-ACKs that are sent again",
    "net_dev_queue": "NAT backends, and a waiting connect's port until it retries",
    "consume_skb": "kinds of ICMP error, and SYNs that meet a full accept queue",
    "kfree_skb": "drop reasons, and inbound SYNs that are dropped or refused",
}

# In the order to attach them: no socket is then seen to dial before the rest can be seen too.
TRACEPOINTS = (*OPTIONAL, ESSENTIAL)

_NEEDS = {
    Capability.ERRNO: {"sys_exit"},
    Capability.DROPS: {"kfree_skb"},
    Capability.STALLS: {"tcp_retransmit_skb"},
    Capability.INBOUND: {"consume_skb", "kfree_skb"},
    Capability.NAT: {"net_dev_queue"},
}


def capabilities(attached: Collection[str]) -> frozenset[Capability]:
    return frozenset(sense for sense, needs in _NEEDS.items() if needs.issubset(attached))


def notices(attached: Collection[str]) -> tuple[str, ...]:
    return tuple(
        f"this trace does not show {feature}: the {tracepoint} probe cannot run here"
        for tracepoint, feature in OPTIONAL.items()
        if tracepoint not in attached
    )
