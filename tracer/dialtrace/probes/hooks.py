"""The kernel's hooks that the probes attach to: what a trace lacks without each, and who pays for it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from dialtrace.flows.tick import Capability


class CgroupHook(IntEnum):
    """As `enum bpf_attach_type`."""

    INGRESS = 0
    EGRESS = 1
    CONNECT4 = 10
    CONNECT6 = 11


@dataclass(frozen=True)
class Hook:
    name: str  # the tracepoint's, if it is one
    gives: str
    cost: str
    cgroup: CgroupHook | None = None
    reads_payload: bool = False  # a tracepoint that does; the verifier must be told its arguments' types

    @property
    def program(self) -> str:
        return f"on_{self.name.removeprefix('cgroup/')}{'_with_payload' * self.reads_payload}"


_PAYLOAD = "lookups, TLS, proxies and unanswered requests"
_AT_ONCE = "connects that fail at once, such as those with no route"
_SENT = "NAT backends, tunnels, and a waiting connect's port until it retries"

STATE = Hook("inet_sock_set_state", "connections", "five calls for each TCP socket")
SYSTEM_CALLS = Hook("sys_exit", _AT_ONCE, "slows every system call on the node")
CONNECTS = (
    Hook("cgroup/connect4", _AT_ONCE, "a call for each IPv4 connect", CgroupHook.CONNECT4),
    Hook("cgroup/connect6", _AT_ONCE, "a call for each IPv6 connect", CgroupHook.CONNECT6),
)
SENT = Hook("net_dev_queue", _SENT, "a call for each packet sent, at each device")
SENT_WITH_PAYLOAD = Hook(SENT.name, _SENT, SENT.cost, reads_payload=True)
EGRESS = Hook("cgroup/egress", _PAYLOAD, "a call for each packet that a socket sends", CgroupHook.EGRESS)
INGRESS = Hook(
    "cgroup/ingress", _PAYLOAD, "a call for each packet that a socket receives", CgroupHook.INGRESS
)
RESENT = Hook("tcp_retransmit_skb", "stalls and SYN retries as they happen", "a call for each resend")
CONSUMED = Hook(
    "consume_skb",
    "kinds of ICMP error, and SYNs that meet a full accept queue",
    "a call for each SYN heard, and with some drivers each packet sent",
)
DROPPED = Hook(
    "kfree_skb", "drop reasons, and inbound SYNs that are dropped or refused", "a call for each drop"
)
ALWAYS = (
    Hook("inet_sk_error_report", "the errno of some ICMP errors", "a call for each socket error"),
    RESENT,
    Hook("tcp_retransmit_synack", "SYN-ACKs that are sent again", "a call for each SYN-ACK resent"),
    CONSUMED,
    DROPPED,
    STATE,
)
HOOKS = (*ALWAYS, SENT, SENT_WITH_PAYLOAD, SYSTEM_CALLS, *CONNECTS, INGRESS, EGRESS)


def programs_to_load(payload: bool, connect_hooks: bool) -> list[tuple[Hook, ...]]:
    """The sets worth trying, cheapest first. `sys_exit` is loaded in case it has to stand in."""
    common = (*ALWAYS, SYSTEM_CALLS, *(CONNECTS if connect_hooks else ()))
    if not payload:
        return [(*common, SENT)]
    return [(*common, SENT_WITH_PAYLOAD, INGRESS), (*common, SENT, INGRESS, EGRESS)]


def capabilities(attached: Collection[Hook]) -> frozenset[Capability]:
    has = {
        Capability.ERRNO: SYSTEM_CALLS in attached or CONNECTS[0] in attached,
        Capability.DROPS: DROPPED in attached,
        Capability.STALLS: RESENT in attached,
        Capability.INBOUND: CONSUMED in attached and DROPPED in attached,
        Capability.NAT: SENT in attached or SENT_WITH_PAYLOAD in attached,
        Capability.LOOKUPS: INGRESS in attached,
        Capability.PAYLOAD: INGRESS in attached,
    }
    return frozenset(capability for capability, is_there in has.items() if is_there)
