import bz2
import gzip
import lzma
import os
import threading

import pyarrow as pa
import pytest

from dialtrace import inputs
from dialtrace.errors import DialtraceError
from dialtrace.flows.tick import Source, TraceInfo
from tests.fleet.traces import arrival, dial, older, read, save
from tests.rows import at, table
from tests.scenarios.recordings import PCAPS
from tests.store.recorded import write_segment

PACKED = PCAPS / "location-return-path" / "worker-0.pcap.gz"
PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def capture():
    return gzip.decompress(PACKED.read_bytes())


@pytest.fixture
def parquet(tmp_path):
    path = tmp_path / save(tmp_path, "a", [dial(second, server_port=6440 + second) for second in range(5)])
    content = path.read_bytes()
    path.unlink()
    return content


@pytest.fixture(params=["capture", "parquet"])
def content(request):
    return request.getfixturevalue(request.param)


def written(path, content):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)
    return path


def fed(path, content, bytes_at_once=1 << 20):
    """A FIFO whose writer leaves as soon as it can."""
    os.mkfifo(path)

    def feed():
        with open(path, "wb", buffering=0) as pipe:
            for start in range(0, len(content), bytes_at_once):
                pipe.write(content[start : start + bytes_at_once])

    threading.Thread(target=feed, daemon=True).start()
    return path


def record(directory, node, *segments, still_open=()):
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, rows in enumerate(segments):
        info = TraceInfo(Source.LIVE, node, start_us=at(number * 10), clock_us=at(number * 10 + 10))
        final, held = (table(row | {"node": node} for row in each) for each in (rows, still_open))
        paths.append(write_segment(directory, final, held, info, recording="0" * 8, sequence=number).location)
    return paths


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("deliver", [written, fed, lambda path, content: fed(path, content, 3)])
def test_the_type_comes_from_the_content_however_it_arrives(content, packer, deliver):
    expected, _ = read(written("clean", content))
    assert expected
    assert read(deliver("misnamed.txt", PACKERS[packer](content)))[0] == expected


def test_process_substitution_is_read_once_and_is_no_source_of_evidence(capture):
    reading, writing = os.pipe()
    os.write(writing, capture[:30_000])
    os.close(writing)
    resolved = inputs.resolve([f"a=/dev/fd/{reading}"])
    os.close(reading)
    assert ([trace.node for trace in resolved.traces], resolved.captures, resolved.files) == (["a"], {}, ())


def test_messages_about_a_pipe_use_its_name(capture):
    _, info = read(fed("cut.fifo", capture[:-10]))
    assert (info.inputs, ["cut.fifo" in warning for warning in info.warnings]) == (("cut.fifo",), [True])
    with pytest.raises(DialtraceError, match=r"notes\.fifo"):
        read(fed("notes.fifo", bytes(range(32)) * 9))


@pytest.mark.parametrize("name", ["a=b.pcap", "node=x/[1]*?.pcap", "with space.pcap", "caf\udce9.pcap", "~x"])
def test_a_file_that_exists_is_never_a_label_or_a_pattern(content, name):
    written("b.pcap", b"a decoy")
    rows, info = read(written(name, content))
    assert rows
    assert info.node in (None, "a")


def test_a_label_names_the_node_of_a_capture_and_overrides_a_parquet_files(content):
    rows, info = read(f"ip-10-0-1-7.ec2.internal={written('x=y', content)}")
    assert {info.node, *(row["node"] for row in rows)} == {"ip-10-0-1-7.ec2.internal"}


def test_a_glob_and_a_tilde_after_a_label_are_expanded(capture, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    paths = tuple(written(f"{tmp_path}/trace.pcap{number}", capture) for number in range(2))
    assert inputs.resolve(["a=~/trace.pcap*"]).captures == {"a": paths}


def test_unlabelled_captures_are_one_nodes(capture):
    paths = written("1", capture), written("2", capture)
    assert inputs.resolve(paths).captures == {None: paths}


def test_a_file_given_twice_under_any_name_counts_once(content):
    os.symlink(written("here/one", content), "link")
    assert read("here/one", "./here/one", "link", "here", "here/*") == read("here/one")


def test_one_file_cannot_be_two_nodes(capture):
    with pytest.raises(DialtraceError, match="given twice, for a and b"):
        inputs.resolve([f"a={written('one', capture)}", "b=one"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("missing.pcap", r"missing\.pcap: no such file"),
        ("a=missing.pcap", r"read missing\.pcap: no such file"),
        ("missing*", "no file has that name or matches it"),
        ("dangling", "dangling: no such file"),
        ("", "no such file"),
        ("empty", "empty: it is empty"),
        ("/dev/null", "it is empty"),
        ("notes", "notes holds no capture"),
        ("notes/README", "notes/README"),
        ("https://example.com/a.pcap", "only s3://"),
    ],
)
def test_bad_input_gets_one_clear_message(argument, message):
    written("empty", b"")
    written("notes/README", bytes(range(32)) * 5)
    os.symlink("nowhere", "dangling")
    with pytest.raises(DialtraceError, match=message):
        read(argument)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
def test_an_unreadable_file_is_named(capture):
    os.chmod(written("secret", capture), 0)
    with pytest.raises(DialtraceError, match="secret: permission denied"):
        read("secret")


LOG_LINE = b"E0921 14:13:25.000000 1 reflector.go:1] dial tcp 192.0.2.20:6443: i/o timeout\n"


def test_text_is_read_from_a_file_a_pipe_or_a_folder_with_no_trace():
    written("logs/kubelet.log.gz", gzip.compress(LOG_LINE))
    for argument in ("logs/kubelet.log.gz", "logs", fed("log.fifo", LOG_LINE)):
        (row,), info = read(argument)
        assert (info.source, row["server_ip"], row["handshake"]) == ("text", "192.0.2.20", "timeout")


def test_text_beside_a_trace_is_added_unjoined_and_leaves_its_span_alone(capture):
    alone, trace = read(written("a.pcap", capture))
    rows, info = read("a.pcap", written("kubelet.log", LOG_LINE))
    assert [row["origin"] for row in rows] == [None] * len(alone) + ["kubelet.log"]
    assert (info.start_us, info.clock_us, info.gaps) == (trace.start_us, trace.clock_us, ())


def test_cut_off_gzipped_parquet_is_an_error(parquet):
    with pytest.raises(DialtraceError, match=r"cut\.gz.* cut off"):
        read(written("cut.gz", gzip.compress(parquet)[:-40]))


def test_a_bomb_that_looks_like_parquet_is_refused():
    with pytest.raises(DialtraceError, match="unpacks to over"):
        read(written("bomb.gz", gzip.compress(b"PAR1" + bytes(30 << 20))))


def test_a_directory_gives_its_captures_and_passes_over_the_rest(capture):
    for name, other in (("cluster.yaml", b"kind: List\n"), (".hidden", capture), ("empty", b"")):
        written(f"bug/{name}", other)
    os.mkfifo("bug/fifo")
    assert inputs.resolve(["bug", written("bug/deep/dump", capture)]).captures == {None: ("bug/deep/dump",)}


def test_every_file_is_protected_from_being_overwritten(tmp_path, capture):
    paths = [written("bug/dump", capture), *record(tmp_path / "bug/recording", "a", [dial(1)])]
    assert {path.resolve() for path in inputs.resolve(["bug"]).files} == {tmp_path / path for path in paths}


@pytest.mark.parametrize("argument", ["recording", "recording/*.parquet"])
def test_a_recording_has_each_connection_once(tmp_path, argument):
    watch = dial(0, end_time=None, end_reason="open")
    record(tmp_path / "recording", "a", [dial(1)], [dial(11)], [dial(21)], still_open=[watch])
    rows, info = read(argument)
    assert (len(rows), info.node, info.source) == (4, "a", Source.LIVE)


def test_an_uploaded_tree_is_grouped_by_node_and_joined(tmp_path):
    sent, watch = dial(1), dial(-9, end_time=None, end_reason="open")
    record(tmp_path / "date=2026-09-21/node=a", "a", [sent], [], still_open=[older(watch, 0)])
    record(tmp_path / "date=2026-09-21/node=b", "b", [arrival(sent)], [], still_open=[older(watch, 0)])
    for argument in (".", "date=2026-09-21", "date=*/node=*"):
        assert [len(row["sightings"]) for row in read(argument)[0]] == [2, 2]


def test_recordings_can_be_relabelled_and_one_can_be_empty(tmp_path):
    sent = dial(1)
    for node, rows in (("a", [sent]), ("b", [arrival(sent)]), ("c", [])):
        record(tmp_path / node, node, rows, [])
    (row,), _ = read("client=a", "b", "c")
    assert [sighting["node"] for sighting in row["sightings"]] == ["client", "b"]


@pytest.mark.parametrize("size", [0, 100])
@pytest.mark.parametrize("pattern", [".", "*/*.parquet"])
def test_an_unreadable_segment_is_named_skipped_and_counted(tmp_path, size, pattern):
    sent = [dial(second) for second in (1, 11, 21)]
    record(tmp_path / "a", "a", *([row] for row in sent))
    damaged = record(tmp_path / "b", "b", *([arrival(row)] for row in sent))[1]
    os.truncate(damaged, size)
    rows, info = read(tmp_path / pattern)
    assert [len(row["sightings"] or ()) for row in rows] == [2, 0, 2]
    assert (sum(info.lost.values()), [damaged in warning for warning in info.warnings]) == (1, [True])
    assert [part.gaps for part in info.parts] == [(), ((at(10), at(20)),)]


def test_a_damaged_file_is_skipped_in_a_directory_but_an_error_when_named(parquet):
    written("all/good.parquet", parquet)
    written("all/bad.parquet", parquet[:-30])
    rows, info = read("all")
    assert (len(rows), info.lost, "bad.parquet" in info.warnings[0]) == (5, {"unreadable files": 1}, True)
    with pytest.raises(DialtraceError, match=r"bad\.parquet"):
        read("all/good.parquet", "all/bad.parquet")


def test_a_directory_with_nothing_readable_is_an_error(parquet):
    for name in "ab":
        written(f"all/{name}.parquet", parquet[:-30])
    with pytest.raises(DialtraceError, match=r"a\.parquet"):
        read("all")


@pytest.mark.parametrize("kind", ["capture", "parquet", "recording"])
def test_ports_and_times_choose_the_same_rows_in_every_kind(tmp_path, kind):
    every, whole = read(PACKED)
    path = PACKED if kind == "capture" else tmp_path / "rows"
    if kind == "parquet":
        path = save(tmp_path, None, every, start_us=whole.start_us, clock_us=whole.clock_us)
    elif kind == "recording":
        path.mkdir()
        write_segment(path, table(every), table([]), whole, recording="0" * 8, sequence=0)
    since_us, until_us = whole.start_us + 7_500_000, whole.start_us + 17_500_000
    rows, info = read(path, ports=frozenset({10250}), since_us=since_us, until_us=until_us)
    wanted = [r["id"] for r in every if r["server_port"] == 10250 and since_us <= r["start_time"] <= until_us]
    assert len(wanted) >= 2
    assert [row["id"] for row in rows] == wanted
    assert (info.ports, info.start_us, info.clock_us) == ({10250}, since_us, until_us)


def test_an_empty_file_among_rotated_captures_is_only_a_warning(capture):
    rows, info = read(written("trace.pcap1", b""), written("trace.pcap0", capture))
    assert (rows, ["trace.pcap1" in warning for warning in info.warnings]) == (read(PACKED)[0], [True])


def test_a_directory_gives_captures_in_rarer_wrappings(capture):
    written("bug/dump.bz2", bz2.compress(capture))
    written("bug/notes.bz2", bz2.compress(b"These are not packets.\n" * 9))
    assert read("bug")[0] == read(PACKED)[0]
