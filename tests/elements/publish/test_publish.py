"""sluicepublish to brokers that the tests start on loopback."""

import ctypes
import itertools
import json
import os
import random
import re
import resource
import signal
import socket
import ssl
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest

from elements.marker_model import write_marker
from elements.publish.fixtures import await_frames, branch, spooled
from elements.publish.servers import Kafka, MqttStandIn, kafka_gate, make_certificate, serving, wait_for

PASSWORD = "s3cr@t/w:rd"
ENCODED = urllib.parse.quote(PASSWORD, safe="")
# The long form is SLUICE_TEST_OUTAGE=60.
OUTAGE_SECONDS = float(os.environ.get("SLUICE_TEST_OUTAGE", "0"))

pytest_plugins = ["elements.publish.fixtures"]


def test_messages_are_the_records_that_a_file_gets(broker, launch, tmp_path):
    to_file = ["!", "sluicepublish", "uri=all.jsonl", "stream=yard"]
    launch(*branch(f"uri={broker.uri}", "stream=yard", "drain-timeout=90", *to_file, frames=300)).end()
    await_frames(broker, "yard", range(300))
    lines = (tmp_path / "all.jsonl").read_text().splitlines()
    for (where, record), line in zip(broker.messages(), lines, strict=True):
        assert where == ("yard" if isinstance(broker, Kafka) else "sluice/yard")
        assert record | {"utc": 0} == json.loads(line) | {"utc": 0, "id": record["id"]}


def test_every_spooled_record_arrives_after_an_outage_and_sigkill(broker, launch, tmp_path):
    def publish(stream, **options):
        settings = f"uri={broker.uri} spool=state/spool.db stream={stream} drain-timeout=90".split()
        return launch(*branch(*settings, "!", "sluicepublish", f"uri={stream}.jsonl", **options))

    def made():
        return (tmp_path / "first.jsonl").read_text().count("\n")

    def await_on_disk(frame):
        mark = f'"frame":{frame},'.encode()
        wait_for(lambda: any(mark in path.read_bytes() for path in (tmp_path / "state").iterdir()))

    first = publish("first")
    wait_for(broker.messages)
    broker.down()
    first.await_message("is down")
    time.sleep(OUTAGE_SECONDS / 2)
    # The video goes on. When a second record has reached the disk, the first is committed.
    before = made()
    await_on_disk(before + 50)
    await_on_disk(made() + 1)
    first.process.kill()
    first.process.wait()
    assert len(first.said("is down")) == 1

    # The files are copied, so that it is the product that recovers them.
    subprocess.run(["cp", "-r", tmp_path / "state", tmp_path / "copy"], check=True)
    kept = [record["frame"] for record in spooled(tmp_path / "copy/spool.db")]
    assert kept[-1] >= before + 50
    second = publish("second")
    second.await_message("is down")
    time.sleep(OUTAGE_SECONDS / 2)
    broker.up()
    second.await_message("is up")
    second.interrupt()
    await_frames(broker, "first", range(kept[-1] + 1))
    await_frames(broker, "second", range((tmp_path / "second.jsonl").read_text().count("\n")))
    assert spooled(tmp_path / "state/spool.db") == []
    print(
        f"{made()} made, {len(kept)} spooled, {made() - kept[-1] - 1} lost, {len(broker.messages())} arrived"
    )


def test_names_stay_text_on_a_shared_connection(broker, launch):
    names = ['<b>"a/#+" ! x', "$SYS", "50%2F", "é\t\x7f\x85\ufffe", "{stream}", "'); DROP TABLE records;--"]
    settings = [f"uri={broker.uri}", "spool=spool.db", "drain-timeout=90"]
    quoted = ['stream="{}"'.format(name.replace('"', r"\"").replace(" ", r"\ ")) for name in names]
    line = " ".join(word for name in quoted for word in branch(*settings, name, frames=50))
    launch(*line.split(" ")).end()
    for name in names:
        await_frames(broker, name, range(50))
    places = {record["stream"]: where for where, record in broker.messages()}
    assert len({record["id"].partition(".")[0] for _, record in broker.messages()}) == 1
    if isinstance(broker, Kafka):
        assert list(places) == list(places.values())
        assert len({(row["key"], row["partition"]) for row in broker.rows()}) == len(names)
    else:
        assert places[names[0]] == 'sluice/<b>"a%2F%23%2B" ! x'
        assert all(urllib.parse.unquote(places[name].split("/")[1]) == name for name in names)
        assert (broker.folder / "mosquitto.log").read_text().count("(p5,") == 1


def test_only_events(mosquitto, launch, tmp_path):
    broker = mosquitto()
    (tmp_path / "zones.toml").write_text(
        '[[zone]]\nname = "all"\npoints = [[-9, -9], [99, -9], [99, 99], [-9, 99]]\n'
    )
    line = (
        "videotestsrc pattern=red num-buffers=30 ! video/x-raw,width=64,height=64"
        f" ! sluicedetect model={write_marker(tmp_path / 'marker.onnx')}"
        " ! sluicetrack ! sluicezones config=zones.toml"
        f" ! sluicepublish uri={broker.uri}/site/{{stream}}/events stream=a events-only=true drain-timeout=90"
        " ! sluicepublish uri=events.jsonl events-only=true ! sluicepublish uri=all.jsonl ! fakesink"
    )
    launch(*line.split()).end()
    every, events = (
        [json.loads(line) for line in (tmp_path / f"{n}.jsonl").read_text().splitlines()]
        for n in ("all", "events")
    )
    frames = [record["frame"] for record in every if record["events"] or "closed" in record]
    assert 0 < len(frames) < len(every)
    assert [record["frame"] for record in events] == frames
    assert [[event["type"] for event in record["events"]] for record in events] == [
        ["zone-enter"],
        ["zone-leave"],
    ]
    await_frames(broker, "a", frames)
    assert broker.messages()[0][0] == "site/a/events"


@pytest.fixture
def guarded(mosquitto, tmp_path):
    """A broker that wants a password, and lets `edge` write only to sluice/a, in small packets."""
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "edge", PASSWORD], check=True)
    (tmp_path / "rights").write_text("user edge\ntopic write sluice/a\n")
    return mosquitto(f"password_file {tmp_path}/users\nacl_file {tmp_path}/rights\nmax_packet_size 2000")


def test_passwords_log_in_and_never_show(guarded, launch, host, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n\r\n")
    in_uri = "uri=" + guarded.uri.replace("//", f"//edge:{ENCODED}@")
    named = [f"uri={guarded.uri}", "username=edge"]
    common = ["name=it", "stream=a", "drain-timeout=90"]
    ways = [
        [in_uri],
        [*named, f"password={PASSWORD}"],
        [*named, "password-file=secret"],
        [*named, "password-env=KEY"],
    ]
    for way in ways:
        launch(*branch(*way, *common, frames=1), env={"KEY": PASSWORD}).end().log()
    for way in ways[:2]:
        shown = host(branch(*way, *common, frames=1))
        assert shown["uri"] == guarded.uri
        assert shown["stats"] == {"published": 1, "spooled": 0, "dropped": 0, "connected": True}
    await_frames(guarded, "a", [0] * 6)


def test_a_wrong_address_reads_back_without_its_secret(gst_env):
    uris = ["mqtt://edge:s3cret", "mqtt://a?key=x@s3cret", "kafka://e:x@s3cr/et@a", "amqp://edge:s3cret"]
    script = (
        "import gi, sys; gi.require_version('Gst', '1.0'); from gi.repository import Gst; Gst.init(None)\n"
        "it = Gst.ElementFactory.make('sluicepublish')\n"
        "for it.props.uri in sys.argv[1:]: print(it.props.uri)"
    )
    shown = subprocess.check_output(
        ["/usr/bin/python3", "-c", script, *uris], env=os.environ | gst_env, text=True
    )
    assert shown.split() == ["mqtt://***", "mqtt://***", "kafka://***", "amqp://***"]


@pytest.mark.parametrize(
    ("kind", "code"), [("mqtt", "not-authorized"), ("kafka", "not-authorized"), ("absent", "write")]
)
def test_a_refused_login_has_a_code_of_its_own(kind, code, request, spawn, stack, tmp_path):
    if kind == "kafka":
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*make_certificate(tmp_path, "broker"))
        gate = kafka_gate(request.getfixturevalue("kafka")(1), tls, ("edge", PASSWORD))
        uri = f"kafkas://127.0.0.1:{stack.enter_context(serving(gate))}"
    elif kind == "mqtt":
        uri = request.getfixturevalue("guarded").uri
    else:
        uri = "mqtt://" + request.getfixturevalue("refusing")
    line = branch(f"uri={uri} username=edge password=wrong tls-verify=false spool={tmp_path}/spool.db")
    app = Path(__file__).parents[1] / "base/bus_app.py"
    said = tmp_path / "said.jsonl"
    with said.open("w") as output:
        spawn(["/usr/bin/python3", "-u", app, " ".join(line)], stdout=output)
    wait_for(lambda: "\n" in said.read_text())
    *message, text = json.loads(said.read_text().splitlines()[0])
    assert message == ["warning", "resource", code]
    assert "is down" in text


def test_a_corrected_password_file_needs_no_restart(guarded, launch, tmp_path):
    (tmp_path / "secret").write_text("s3cret-but-wrong")
    running = launch(
        *branch(
            f"uri={guarded.uri}",
            "username=edge",
            "password-file=secret",
            "stream=a",
            "drain-timeout=90",
            frames=20,
        )
    )
    running.await_message("is down: Not authorized")
    (tmp_path / "secret").write_text(PASSWORD)
    running.end()
    await_frames(guarded, "a", range(20))


@pytest.mark.parametrize(
    ("stream", "cause"),
    [("b", "Not authorized"), ("b" * 2000, "larger than the broker allows")],
    ids=["rights", "size"],
)
def test_refused_records_are_counted_and_hold_up_no_others(guarded, launch, stream, cause):
    login = [f"uri={guarded.uri}", "username=edge", f"password={PASSWORD}", "drain-timeout=90"]
    running = launch(
        *branch(*login, f"stream={stream}", "!", "sluicepublish", *login, "stream=a", frames=20)
    ).end()
    assert running.said(f"20 records for .* dropped so far: .*{cause}"), running.log()
    await_frames(guarded, "a", range(20))


@pytest.mark.parametrize("protocol", ["mqtt", "kafka"])
def test_tls_is_verified_and_logs_in(protocol, mosquitto, kafka, launch, stack, tmp_path):
    certificate, key = make_certificate(tmp_path, "broker")
    client = make_certificate(tmp_path, "edge")[0]
    if protocol == "mqtt":
        settings = f"certfile {certificate}\nkeyfile {key}\ncafile {client}\nrequire_certificate true"
        broker = mosquitto(f"allow_anonymous true\n{settings}")
        port = broker.port
    else:
        broker = kafka(1)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
        tls.load_cert_chain(certificate, key)
        tls.verify_mode = ssl.CERT_REQUIRED
        port = stack.enter_context(serving(kafka_gate(broker, tls, ("edge", PASSWORD))))

    def publish(stream, *settings, name="127.0.0.1", **options):
        login = f"uri={protocol}s://edge:{ENCODED}@{name}:{port} drain-timeout=90"
        login += " cert-file=edge.pem key-file=edge.key"
        return launch(*branch(*login.split(), f"stream={stream}", *settings, frames=5), **options)

    refused = [
        publish("unknown"),
        publish("other", "ca-file=edge.pem"),
        publish("misnamed", "ca-file=broker.pem", name="localhost"),
    ]
    accepted = {
        "named": publish("named", "ca-file=broker.pem"),
        "system": publish("system", env={"SSL_CERT_FILE": str(certificate)}),
        "careless": publish("careless", "tls-verify=false", name="localhost"),
    }
    for running in refused:
        running.await_message("is down: .*verif")
    for stream, running in accepted.items():
        running.end().log()
        await_frames(broker, stream, range(5))
    assert {record["stream"] for _, record in broker.messages()} == set(accepted)


@pytest.mark.parametrize("reaction", ["refuse", "hang up", "ignore", "accept as 3.1.1", "reject the id"])
def test_a_broker_without_mqtt_5(reaction, launch, stack):
    broker = MqttStandIn(to_version_5=reaction)
    port = stack.enter_context(serving(broker.handle))
    running = launch(*branch(f"uri=mqtt://127.0.0.1:{port}", "drain-timeout=90", frames=50)).end()
    assert [record["frame"] for _, record in broker.messages()] == list(range(50))
    assert not running.said("is down")


def test_each_process_has_a_client_id_that_every_broker_must_accept(launch, stack):
    broker = MqttStandIn()
    uri = f"uri=mqtt://127.0.0.1:{stack.enter_context(serving(broker.handle))}"
    for settings in ([], [], ["client-id=gate 7"]):
        launch(*branch(uri, *settings, "drain-timeout=90", frames=1)).end()
    first, second, given = dict.fromkeys(broker.client_ids)
    assert all(re.fullmatch("[0-9a-zA-Z]{1,23}", name) for name in (first, second))
    assert given == "gate 7"


@pytest.mark.parametrize(
    ("version", "reason"),
    [(5, 0x87), (5, 0x90), (5, 0x95), (5, None), (4, None)],
    ids=lambda value: f"{value}",
)
def test_a_refusal_by_hanging_up_blocks_no_other_stream(version, reason, launch, stack):
    broker = MqttStandIn(
        to_version_5="accept" if version == 5 else "refuse",
        refuses=lambda record: record["stream"] == "bad",
        reason=reason,
    )
    settings = [f"uri=mqtt://127.0.0.1:{stack.enter_context(serving(broker.handle))}", "drain-timeout=90"]
    others = [word for name in ("bad", "b") for word in ("!", "sluicepublish", *settings, f"stream={name}")]
    running = launch(*branch(*settings, "stream=a", *others, frames=60)).end()
    assert running.said("60 records for .* dropped so far: the broker refused"), running.log()
    for stream in "ab":
        await_frames(broker, stream, range(60))


@pytest.mark.parametrize("reason", [None, 0x87, 0x8B])
def test_a_broker_that_hangs_up_now_and_then_loses_nothing(reason, launch, stack):
    chance = random.Random(1)
    counts = itertools.count()
    # A login that expires ends one connection. Plain hang-ups may follow each other.
    refuses = (lambda _: next(counts) % 25 == 24) if reason else (lambda _: chance.random() < 0.1)
    broker = MqttStandIn(refuses=refuses, reason=reason)
    settings = [f"uri=mqtt://127.0.0.1:{stack.enter_context(serving(broker.handle))}", "drain-timeout=90"]
    launch(*branch(*settings, "stream=a", "!", "sluicepublish", *settings, "stream=b", frames=40)).end()
    assert len(broker.client_ids) > 2
    for stream in "ab":
        await_frames(broker, stream, range(40))


@pytest.mark.parametrize("protocol", ["mqtt", "kafka"])
def test_a_login_arrives_unchanged(protocol, kafka, launch, stack, tmp_path):
    user, password = "s3cr-t@k:e/n", " s3cr%41 @:/?#&+=\\'\"é${x} "
    if protocol == "mqtt":
        broker = MqttStandIn(login=(user, password))
        address = f"127.0.0.1:{stack.enter_context(serving(broker.handle))}"
    else:
        broker = kafka(1)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*make_certificate(tmp_path, "broker"))
        address = f"127.0.0.1:{stack.enter_context(serving(kafka_gate(broker, tls, (user, password))))}"
    start = {"mqtt": "uri=mqtt://", "kafka": "uri=kafkas://"}[protocol] + urllib.parse.quote(user, safe="")
    (tmp_path / "secret").write_text(password + "\n")
    ways = [
        [f"{start}:{urllib.parse.quote(password, safe='')}@{address}"],
        [f"{start}@{address}", "password-file=secret"],
        [f"{start}@{address}", "password-env=KEY"],
    ]
    for way in ways:
        words = branch(*way, "tls-verify=false", "stream=a", "drain-timeout=90", frames=1)
        launch(*words, env={"KEY": password}).end().log()
    await_frames(broker, "a", [0] * 3)


def test_kafka_without_idempotence(kafka, launch):
    broker = kafka(1)
    # As a broker that does not know the request.
    init_producer_id, unsupported = 22, ctypes.c_int16(-1)
    assert broker.mock("set_apiversion", ctypes.c_int16(init_producer_id), unsupported, unsupported) == 0
    settings = [f"uri={broker.uri}", "spool=spool.db", "stream=a"]
    launch(*branch(*settings, "drain-timeout=1", frames=20)).end()
    assert broker.messages() == []
    not_leader, too_few_replicas = 6, 19
    broker.fail_writes(not_leader, too_few_replicas)
    launch(*branch(*settings, "idempotence=false", "drain-timeout=90", frames=30)).end()
    await_frames(broker, "a", [*range(20), *range(30)])


def test_kafka_errors_lose_and_reorder_nothing(kafka, launch):
    broker = kafka()
    not_leader, too_few_replicas, not_authorised = 6, 19, 29
    broker.fail_writes(not_leader, too_few_replicas, not_authorised, not_authorised, not_authorised)
    running = launch(*branch(f"uri={broker.uri}", "stream=a", "drain-timeout=90", frames=100)).end()
    assert running.said("is down: .*authorization failed"), running.log()
    await_frames(broker, "a", range(100))


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "kafka"])
def test_a_silent_broker_stalls_nothing(scheme, launch, stack, tmp_path):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    uri = f"uri={scheme}://127.0.0.1:{silent.getsockname()[1]}"
    running = launch(*branch(uri, "spool=spool.db", "drain-timeout=0.1", frames=3000)).end()
    assert running.said("3000 records have not reached")
    assert [record["frame"] for record in spooled(tmp_path / "spool.db")] == list(range(3000))


def test_a_full_spool_keeps_the_newest(refusing, launch, host, tmp_path):
    settings = [f"uri=mqtt://{refusing}", "spool=spool.db", "spool-size=1048576", "drain-timeout=0"]
    running = launch(*branch(*settings, f"stream={'x' * 500}", frames=8000)).end()
    assert running.said("dropped so far: the spool .* is full")
    assert 1000000 < sum(path.stat().st_size for path in tmp_path.glob("spool.db*")) <= 1048576
    kept = [record["frame"] for record in spooled(tmp_path / "spool.db")]
    assert kept == list(range(8000 - len(kept), 8000))

    stats = host(branch(*settings, "name=it", f"stream={'x' * 500}", frames=8000))["stats"]
    assert stats["dropped"] > 0
    assert stats["spooled"] + stats["dropped"] == 8000 + len(kept)
    assert (stats["published"], stats["connected"]) == (0, False)


def test_a_full_disk_is_reported_and_survived(kafka, launch, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))

    broker = kafka()
    broker.down()
    settings = [f"uri={broker.uri}", "spool=spool.db", f"stream={'x' * 50000}", "drain-timeout=0"]
    words = branch(*settings)
    running = launch(*words, preexec_fn=fill_disk, restore_signals=False)
    running.await_message("cannot write to the spool .*: disk I/O error")
    running.await_message("dropped so far: the spool .* cannot be written")
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    running.await_message("can be written again")
    running.interrupt()
    frames = [record["frame"] for record in spooled(tmp_path / "spool.db")]
    assert frames == sorted(frames)
    assert frames[:160] == list(range(160))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("uri=mqtt://", "needs a HOST"),
        ("uri=mqtt://edge:s3cret", "needs a HOST"),
        ("uri=mqtt://127.0.0.1:65536", "port from 1 to 65535"),
        ("uri=kafka://{host},", "needs a HOST"),
        ("uri=mqtt://edge:s3cr/et@{host}", "ambiguous"),
        ("uri=mqtt://{host}?password=s3cret", "takes no"),
        ("uri=mqtt://{host}?password=x@s3cret", "ambiguous"),
        ("uri=_mqtt://edge:s3cret@{host}", "stray character"),
        ("uri=file://edge:s3cret@{host}/a", "does not name a local file"),
        ("uri=mqtt://{host},{host}", "one host"),
        ("uri=mqtt://{host}/a/+", "without"),
        ("uri=mqtt://{host}/{{camera}}", "braces"),
        ("uri=kafka://{host}/{{stream}}", "goes in the key"),
        ("uri=kafka://{host} sasl-mechanism=GSSAPI", "must be PLAIN"),
        ("uri=mqtt://{host} password=s3cret", "needs a username"),
        ("uri=mqtt://edge:s3cret@{host} password-env=HOME", "only one of"),
        ("uri=mqtt://edge@{host} password-env=s3cret", "empty or not set"),
        ("uri=mqtt://edge@{host} password-file=absent", "absent"),
        ("uri=mqtt://edge@{host} password-file=two-lines", "one line"),
        ("uri=mqtt://{host} ca-file=two-lines", "write mqtts://"),
        ("uri=kafkas://{host} ca-file=two-lines", "not a PEM file"),
        ("uri=mqtts://{host} cert-file=two-lines", "both cert-file and key-file"),
    ],
)
def test_a_wrong_setting_is_one_clear_error(settings, cause, refusing, launch, tmp_path):
    (tmp_path / "two-lines").write_text("edge\ns3cret\n")
    running = launch(*branch(*settings.format(host=refusing).split(), frames=1)).end(255)
    assert len(running.said(re.escape(cause))) == 1, running.log()
