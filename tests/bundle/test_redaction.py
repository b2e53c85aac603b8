from dialtrace.bundle.pseudonyms import Pseudonyms
from dialtrace.bundle.redaction import Redaction
from dialtrace.cluster.model import Cluster, Node, Webhook


def test_custom_resources_and_reasons_are_replaced_and_the_usual_ones_stay():
    cluster = Cluster(
        nodes=(
            Node("a", not_ready_reason="ZorkDown: off"),
            Node("b", not_ready_reason="KubeletNotReady: PLEG"),
        ),
        webhooks=(Webhook("c", "d", blocks="creating pods and zorkwidgets"),),
    )
    redacted = Redaction(Pseudonyms(bytes(32))).record(cluster)
    assert "zork" not in repr(redacted).lower()
    assert redacted.nodes[1].not_ready_reason == "KubeletNotReady"
    assert redacted.webhooks[0].blocks.startswith("creating pods and ")
