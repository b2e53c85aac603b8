import socket
from functools import partial

from tests.lab import Host
from tests.lab.daemons import endpoint, haproxy
from tests.lab.traffic import answer_requests, say_goodbye
from tests.scenarios.catalogue import scenario
from tests.scenarios.stage import (
    SLL,
    SLL2,
    Network,
    Setting,
    Stage,
    addresses,
)
from tests.scenarios.truth import REFUSAL, SYN, Truth, after, to

SERVER_COUNT, AGENT_PORT = 3, 8091
NAMESPACE = "clusters-birch"
TUNNEL_NAME = f"konnectivity-server-{NAMESPACE}.apps.hub.example"
CONSOLE_NAME = "console.apps.hub.example"
TUNNEL_HELLO = f'tcp.payload contains "{TUNNEL_NAME}"'
TUNNEL_SYN = f"{SYN} && tcp.dstport == 443"


class Hub:
    """A HyperShift hub: an haproxy router that passes TLS through to the konnectivity servers."""

    def __init__(self, stage: Stage, balance: str, check: str = "", pooled: int = SERVER_COUNT) -> None:
        pods = Network("pods", "fd01:0:0:9::/64" if stage.ipv6 else "10.134.2.0/23")
        self.router, self.address = stage.machine("router", 9), stage.lan.ip(200)
        self.router.add_vip(self.address)
        stage.lab.plug(self.router, pods.interface(1), network=pods.name, nic="mp0")
        self.servers = [stage.machine(f"server-{index}", 40 + index, pods) for index in range(SERVER_COUNT)]
        console = stage.machine("console", 90, pods)
        stage.listen(console, 8443)
        for index, server in enumerate(self.servers):
            stage.listen(server, AGENT_PORT, handler=partial(say_who_i_am, index))
            stage.manifests.pod(
                f"{NAMESPACE}/kube-apiserver-{index}",
                f"hub-worker-{index}",
                server.address,
                name="konnectivity-server",
                command=["/usr/bin/proxy-server"],
                args=[f"--agent-port={AGENT_PORT}", f"--server-count={SERVER_COUNT}"],
            )
        stage.manifests.endpoints(f"{NAMESPACE}/konnectivity-server", addresses(self.servers), AGENT_PORT)
        haproxy(
            self.router,
            "frontend public_ssl",
            f"bind {endpoint(self.address, 443)}",
            "tcp-request inspect-delay 5s",
            "tcp-request content accept if { req.ssl_hello_type 1 }",
            f"use_backend konnectivity if {{ req.ssl_sni -i {TUNNEL_NAME} }}",
            f"use_backend console if {{ req.ssl_sni -i {CONSOLE_NAME} }}",
            "backend console",
            f"server console {endpoint(console.address, 8443)}",
            "backend konnectivity",
            f"balance {balance}",
            *(
                f"server {each.name} {endpoint(each.address, AGENT_PORT)} {check}"
                for each in self.servers[:pooled]
            ),
        )


def say_who_i_am(index: int, connection: socket.socket) -> None:
    """The server's id comes first on a tunnel. That is how an agent knows a duplicate."""
    connection.recv(1024)
    connection.sendall(f"server-{index}".encode())
    answer_requests(connection)


class Agent:
    def __init__(self, stage: Stage, node: Host, hub: Hub, *flags: str) -> None:
        self._stage, self._node, self._hub = stage, node, hub
        self._forever = "--sync-forever" in flags
        self.held: set[bytes] = set()
        self.duplicates = 0
        stage.manifests.pod(
            f"kube-system/konnectivity-agent-{node.name[-1]}hq7x",
            node.name,
            node.address,
            host_network=True,
            owner="DaemonSet",
            command=["/usr/bin/proxy-agent"],
            args=[f"--proxy-server-host={TUNNEL_NAME}", "--proxy-server-port=443", *flags],
        )

    def sync(self) -> None:
        if len(self.held) == SERVER_COUNT and not self._forever:
            return
        tunnel = self._stage.dial(self._node, self._hub.address, 443, sni=TUNNEL_NAME)
        tunnel.sendall(f"agent on {self._node.name}".encode())
        server = tunnel.recv(1024)
        assert server, "the router closed the tunnel"
        if server in self.held:
            self.duplicates += 1
            say_goodbye(tunnel)
        else:
            self.held.add(server)
            self._stage.keep_busy(tunnel, 30)


def guest_nodes(stage: Stage, count: int) -> list[Host]:
    return [stage.node(f"birch-pool-{index}", 50 + index) for index in range(count)]


def pinned(hub: Hub, nodes: list[Host], story: str, evidence: str, redials: int) -> Truth:
    return Truth(
        fault="konnectivity-partial-mesh",
        culprits=[hub.address],
        innocent=addresses([*nodes, *hub.servers]),
        story=f"The route to three konnectivity servers has `balance source`. {story}",
        evidence=evidence,
        shows={f"{TUNNEL_SYN} && {to(hub.address)}": redials},
        lacks=[REFUSAL],
    )


@scenario("konnectivity-partial-mesh", Setting("192.168.60.0/24", 150, "enp1s0", 320), started="during")
@scenario(
    "konnectivity-partial-mesh-midstream", Setting("fd60:1::/64", 140, "ens3", 384, SLL2), started="before"
)
def agent_pinned_to_one_server(stage, started):
    hub = Hub(stage, "source")
    (node,) = guest_nodes(stage, 1)
    agent = Agent(stage, node, hub)
    stage.bustle(node)
    if started == "before":
        agent.sync()
    with stage.recording(node):
        stage.every(5, agent.sync)
        stage.poll(node, hub.address, 443, 50, sni=CONSOLE_NAME)
    assert len(agent.held) == 1
    story = f"The agent, which started {started} the capture, always lands on the one that it already holds."
    evidence = (
        "One tunnel lasts. Every 5 s, to the end, another completes TLS and the agent closes it at once."
    )
    return pinned(hub, [node], story, evidence, 24)


@scenario("konnectivity-partial-mesh-old-agent", Setting("10.62.4.0/24", 228, "eth0", snap_bytes=0))
def agent_that_redials_once_a_minute(stage):
    hub = Hub(stage, "source")
    (node,) = guest_nodes(stage, 1)
    agent = Agent(stage, node, hub)
    with stage.recording(node):
        for turn in range(5):
            stage.at(0.5 + 56 * turn)
            agent.sync()
    assert (len(agent.held), agent.duplicates) == (1, 4)
    story = "An older agent, which redials about once a minute, always lands on the same one."
    evidence = "One tunnel lasts. Four more, over nearly four minutes, complete TLS and are closed at once."
    return pinned(hub, [node], story, evidence, 5)


@scenario("konnectivity-partial-mesh-two-of-three", Setting("10.63.0.0/24", 150, "ens3", 320, SLL))
def router_that_lacks_one_server(stage):
    hub = Hub(stage, "roundrobin", pooled=2)
    (node,) = guest_nodes(stage, 1)
    agent = Agent(stage, node, hub)
    with stage.recording(node):
        stage.every(6, agent.sync)
    assert len(agent.held) == 2
    return Truth(
        fault="konnectivity-partial-mesh",
        culprits=[hub.address],
        innocent=addresses([node, *hub.servers]),
        needs_context=True,
        story="The router knows only two of the three konnectivity servers, so the agent seeks the "
        "third for ever.",
        evidence="Two tunnels last, where --server-count is 3. Every 6 s another is closed at once.",
        shows={TUNNEL_HELLO: 21},
    )


@scenario("konnectivity-partial-mesh-router", Setting("172.21.12.0/24", 150, "br-ex", 128, SLL2))
def pinned_agents_seen_from_the_router(stage):
    hub = Hub(stage, "source")
    nodes = guest_nodes(stage, 2)
    agents = [Agent(stage, node, hub) for node in nodes]
    with stage.recording(hub.router):
        for agent in agents:
            stage.every(10, agent.sync)
    assert all(len(agent.held) == 1 for agent in agents)
    pins = " and ".join(
        f"{node.name} to {min(agent.held).decode()}" for node, agent in zip(nodes, agents, strict=True)
    )
    evidence = (
        "Each agent keeps one tunnel and drops a new one every 10 s. The snap length cuts off the SNI, "
        "but the client random ties each front leg to a back leg on port 8091."
    )
    return pinned(hub, nodes, f"It pins {pins}.", evidence, 24)


@scenario("konnectivity-partial-mesh-healthy-start-up", Setting("192.168.61.0/24", 110, "enp1s0", 320))
def unlucky_start_up(stage):
    hub = Hub(stage, "roundrobin")
    node, neighbour = guest_nodes(stage, 2)
    agent = Agent(stage, node, hub)
    rival = Agent(stage, neighbour, hub, "--sync-forever")

    def sync_in_step() -> None:
        agent.sync()
        if agent.duplicates < 10:
            rival.sync()
            rival.sync()

    stage.bustle(node)
    with stage.recording(node):
        stage.every(5.5, sync_in_step)
        stage.poll(node, hub.address, 443, 12, sni=CONSOLE_NAME)
    assert (len(agent.held), agent.duplicates) == (SERVER_COUNT, 10)
    return Truth(
        innocent=[hub.address, *addresses([node, *hub.servers])],
        story="The route is round robin, but other agents take the turns between this agent's, so it "
        "draws ten duplicates before it holds all three servers.",
        evidence="After about 70 s three tunnels last and the redials stop. The short connections that "
        "go on, to the same address, are for the console's name.",
        shows={TUNNEL_HELLO: 13},
        lacks=[f"{TUNNEL_HELLO} && {after(80)}"],
    )


@scenario("konnectivity-partial-mesh-healthy-sync-forever", Setting("fd60:2::/64", 130, "ens3", 384))
def sync_forever(stage):
    hub = Hub(stage, "roundrobin")
    (node,) = guest_nodes(stage, 1)
    agent = Agent(stage, node, hub, "--sync-forever")
    for _ in range(SERVER_COUNT):
        agent.sync()
    with stage.recording(node):
        stage.every(5, agent.sync)
    assert len(agent.held) == SERVER_COUNT
    return Truth(
        innocent=[hub.address, *addresses([node, *hub.servers])],
        story="An agent with --sync-forever already holds all three servers, and still redials every 5 s.",
        evidence="Three tunnels from before the capture carry keep-alives throughout, beside the duplicates.",
        shows={TUNNEL_SYN: 22},
    )


@scenario("konnectivity-partial-mesh-healthy-router", Setting("172.21.13.0/24", 100, "br-ex", 128, SLL))
def round_robin_seen_from_the_router(stage):
    hub = Hub(stage, "roundrobin", "check inter 5s")
    nodes = guest_nodes(stage, 2)
    agents = [Agent(stage, node, hub) for node in nodes]
    with stage.recording(hub.router):
        stage.poll(nodes[0], hub.address, 443, 14, sni=CONSOLE_NAME)
        for agent in agents:
            stage.every(5, agent.sync)
    assert all(len(agent.held) == SERVER_COUNT for agent in agents)
    return Truth(
        innocent=[hub.address, *addresses([*nodes, *hub.servers])],
        story="The route is round robin, and both agents soon hold all three servers.",
        evidence="The endless short connections to port 8091 are haproxy's health checks, with no payload.",
        shows={f"{SYN} && tcp.dstport == {AGENT_PORT}": 55},
    )
