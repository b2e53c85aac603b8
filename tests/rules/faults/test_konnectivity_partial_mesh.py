from dialtrace.cluster.model import Cluster, Endpoint, Pod, Role, Route
from tests.rules.stories import (
    CLIENT,
    PEER,
    SERVER,
    THIRD,
    VIP,
    diagnose,
    every,
    faults,
    health_check,
    held,
    notes,
    older,
    worked,
)

ROUTE = {"server_ip": VIP, "server_port": 443, "sni": "konnectivity-server-tenant.apps.example"}
THREE = Cluster(server_count=3)
FAULT = [("konnectivity-partial-mesh", VIP)]


def agent(tunnels_at, redial_s=5, redials_until=120, **columns):
    route = ROUTE | columns
    return [
        *(held(second, **route) for second in tunnels_at),
        *every(redial_s, worked, 2, redials_until, **route),
    ]


def test_one_tunnel_of_three_with_endless_redials_is_a_fault():
    diagnosis = diagnose(agent([0]), cluster=THREE)
    assert faults(diagnosis) == FAULT
    assert diagnosis.findings[0].confidence == "observed"
    assert [(t.held, t.wanted) for t in diagnosis.tunnels] == [(1, 3)]


def test_an_older_agent_that_redials_once_a_minute_is_found():
    assert faults(diagnose(agent([0], 60, 242), cluster=THREE, until=230)) == FAULT


def test_without_the_server_count_it_is_inferred():
    diagnosis = diagnose(agent([0]))
    assert (faults(diagnosis), diagnosis.findings[0].confidence) == (FAULT, "inferred")


def test_the_count_comes_from_the_namespace_that_the_route_names():
    pods = (Pod("tenant", "kas-0", server_count=3), Pod("other", "kas-0", server_count=1))
    assert faults(diagnose(agent([0]), cluster=Cluster(pods=pods))) == FAULT
    assert (
        faults(diagnose(agent([0], sni="konnectivity-server-other.apps.example"), cluster=Cluster(pods=pods)))
        == []
    )


def test_a_tunnel_older_than_the_trace_is_counted():
    tunnel = older(0, server_ip=VIP, server_port=443)
    assert faults(diagnose(tunnel, agent([]), cluster=THREE)) == FAULT


def test_with_the_name_cut_off_the_agents_pod_says_which_connections_are_its():
    pod = Pod(
        "kube-system",
        "agent",
        ips=(CLIENT,),
        host_network=True,
        roles=(Role.KONNECTIVITY_AGENT,),
        proxy_port=443,
    )
    assert faults(diagnose(agent([0], sni=None), cluster=Cluster(pods=(pod,), server_count=3))) == FAULT


def at_the_router(pinned):
    rows = []
    for number, servers in enumerate(pinned):
        dials = [(held, n, server) for n, server in enumerate(servers)]
        dials += [(worked, 5 * n, servers[0]) for n in range(1, 24) if len(servers) < 3]
        for make, second, server in dials:
            random = number * 1000 + second
            rows.append(
                make(second, **ROUTE | {"client_ip": f"198.51.100.{number}", "sni": None}, tls_random=random)
            )
            rows.append(make(second + 0.001, server_ip=server, server_port=8091, tls_random=random))
    return rows + [
        row
        for server in (SERVER, PEER, THIRD)
        for row in every(5, health_check, end=120, server_ip=server, server_port=8091)
    ]


def test_the_router_shows_which_server_each_agent_is_pinned_to():
    diagnosis = diagnose(at_the_router([[SERVER], [PEER], [PEER]]), cluster=THREE)
    assert faults(diagnosis) == FAULT
    assert [[server.address for server in t.servers] for t in diagnosis.tunnels] == [[SERVER], [PEER], [PEER]]


def test_a_full_mesh_at_the_router_is_healthy():
    assert diagnose(at_the_router([[SERVER, PEER, THIRD]] * 3), cluster=THREE).findings == ()


def test_start_up_with_ten_duplicates_is_healthy():
    assert diagnose(agent([0, 30, 55], redials_until=52), cluster=THREE, until=120).findings == ()


def test_a_trace_that_ends_during_start_up_is_a_note():
    diagnosis = diagnose(agent([0], redials_until=52), cluster=THREE)
    assert (diagnosis.verdict, notes(diagnosis)) == ("healthy", ["konnectivity-partial-mesh"])


def test_sync_forever_with_every_server_held_is_healthy_with_or_without_the_count():
    assert diagnose(agent([0, 1, 1.5]), cluster=THREE).findings == ()
    assert faults(diagnose(agent([0, 1, 1.5]))) == []


def test_other_names_on_the_route_and_health_checks_are_not_redials():
    console = every(2, worked, end=120, **ROUTE | {"sni": "console.apps.example"})
    checks = every(2, health_check, end=120, server_port=8091)
    assert diagnose(held(0, **ROUTE), console, checks, cluster=THREE).findings == ()


def test_a_server_that_is_not_ready_is_not_missed():
    endpoints = tuple(
        Endpoint("tenant", "konnectivity-server", address, (8091,), ready=address != THIRD)
        for address in (SERVER, PEER, THIRD)
    )
    cluster = Cluster(pods=(Pod("tenant", "kas-0", server_count=3),), endpoints=endpoints)
    assert faults(diagnose(agent([0, 1]), cluster=cluster)) == []


def with_its_pod(*, sync_forever, server_count=3):
    pod = Pod(
        "kube-system", "agent", ips=(CLIENT,), roles=(Role.KONNECTIVITY_AGENT,), sync_forever=sync_forever
    )
    return Cluster(pods=(pod,), server_count=server_count)


def test_older_connections_to_other_names_do_not_complete_the_mesh_of_an_agent_that_goes_on_dialling():
    others = [older(0, server_ip=VIP, server_port=443) for _ in range(2)]
    assert faults(diagnose(others, agent([1]), cluster=with_its_pod(sync_forever=False))) == FAULT
    assert faults(diagnose(others, agent([1]), cluster=with_its_pod(sync_forever=True))) == []


def test_an_agent_whose_one_tunnel_is_idle_is_found_by_its_redials():
    diagnosis = diagnose(agent([]), cluster=with_its_pod(sync_forever=False))
    assert faults(diagnosis) == FAULT
    assert "too few konnectivity tunnels" in diagnosis.findings[0].summary
    assert faults(diagnose(agent([]), cluster=with_its_pod(sync_forever=True))) == []


def test_without_the_count_the_agents_flags_decide():
    assert (
        faults(diagnose(agent([0, 1]), cluster=with_its_pod(sync_forever=False, server_count=None))) == FAULT
    )
    assert faults(diagnose(agent([0]), cluster=with_its_pod(sync_forever=True, server_count=None))) == []


def test_the_route_and_its_balance_are_named():
    route = Route("tenant", "tunnels", ROUTE["sni"], passthrough=True)
    (finding,) = diagnose(agent([0]), cluster=Cluster(routes=(route,), server_count=3)).findings
    assert any("tenant/tunnels" in item.text and "goes by source" in item.text for item in finding.evidence)
    assert "oc annotate route tunnels -n tenant" in finding.next_steps[0]
