"""A site with a token, visitors that come and go, and histories of any size."""

import contextlib
import signal
import sqlite3
import threading

from pipelines.run.recording.footage import DETECT, EVERYWHERE
from worker import tables, wait_for

TOKEN = "0pen:sesame"
ODD = '=1+1 <b>"a/b",\'; DROP TABLE events;-- %2F é'


def start(site, *parts, settings="", **options):
    worker = site.start(f'token = "{TOKEN}"\n{settings}\n', DETECT, *parts, **options)
    worker.token = TOKEN
    return worker


def reload(site, worker, *parts, settings=""):
    """Gives whether the file was accepted."""
    reloads = worker.value("sluice_config_reloads_total")
    site.arguments([f'token = "{TOKEN}"\n{settings}\n', DETECT, *parts])
    worker.process.send_signal(signal.SIGHUP)
    wait_for(lambda: worker.value("sluice_config_reloads_total") > reloads)
    return worker.value("sluice_config_last_reload_successful") == 1


def door(webcam, name="door", zones=("all",)):
    camera = tables("camera", {"name": name, "uri": f"{webcam.address}/mjpeg"})
    return camera + tables("camera.zone", *(EVERYWHERE | {"name": zone} for zone in zones))


def visit(worker, webcam):
    """One visitor enters and leaves every zone."""
    for webcam.visitor, kind in ((True, "zone-enter"), (False, "zone-leave")):
        before = len(worker.ask("events", type=kind))
        wait_for(lambda kind=kind, before=before: len(worker.ask("events", type=kind)) > before)


@contextlib.contextmanager
def busy(webcam):
    done = threading.Event()

    def come_and_go():
        while not done.wait(0.6):
            webcam.visitor = not webcam.visitor

    threading.Thread(target=come_and_go, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def all_events(worker, **query):
    events, query = [], {"limit": 1000} | query
    while page := worker.ask("events", **query, after=events[-1]["id"] if events else ""):
        events += page
    return events


@contextlib.contextmanager
def opened(site):
    with contextlib.closing(sqlite3.connect(site.state / "history.db")) as database, database:
        yield database


def fill(site, events=(), counts=()):
    """Makes a history of (milliseconds, camera, type, zone, label, direction, clip), and of hourly counts."""
    start(site).stop()
    with opened(site) as database:
        kinds = {kind: number for number, kind in enumerate({event[1:6] for event in events})}
        database.executemany(
            "INSERT INTO kinds VALUES(?,?,?,?,?,?)", ((n, *kind) for kind, n in kinds.items())
        )
        rows = ((serial, event[0], kinds[event[1:6]], event[6]) for serial, event in enumerate(events, 1))
        database.executemany("INSERT INTO events VALUES(?,?,?,'{}','',?)", rows)
        database.execute("INSERT INTO counters VALUES(1,'door','all','person',0,0)")
        database.executemany("INSERT INTO counts VALUES(1,?,?,?)", counts)
