"""Searches and charts of past days, in the site's time zone."""

import contextlib
import datetime
import http.client
import http.server
import sqlite3
import threading

import pytest
from playwright.sync_api import expect

ZONE = 'time-zone = "America/New_York"\n'


def milliseconds(text):
    return int(datetime.datetime.fromisoformat(text).timestamp() * 1000)


@pytest.fixture
def worker(site, start):
    """Its history has the days of 2025 on which the clocks changed."""
    start(ZONE).stop()
    counts = {
        "2025-03-09T03:00-04:00": (7, 6),
        "2025-11-01T23:00-04:00": (100, 100),
        "2025-11-02T01:00-04:00": (1, 2),
        "2025-11-02T01:00-05:00": (3, 4),
        "2025-11-02T23:00-05:00": (5, 0),
    }
    noon = milliseconds("2025-11-02T12:00-05:00")
    with contextlib.closing(sqlite3.connect(site.folder / "sluice-state/history.db")) as history, history:
        history.execute("INSERT INTO counters VALUES(1, 'shop', 'door', 'person', 116, 112)")
        history.execute("INSERT INTO counters VALUES(2, 'shop', 'door', 'dog', 1, 0)")
        rows = [(1, milliseconds(hour), *count) for hour, count in counts.items()]
        history.executemany("INSERT INTO counts VALUES(?, ?, ?, ?)", [*rows, (2, noon, 1, 0)])
        kinds = [("line-cross", "door", "person", "in"), ("track", "", "dog", ""), ("camera-up", "", "", "")]
        history.executemany("INSERT INTO kinds VALUES(NULL, 'shop', ?, ?, ?, ?)", kinds)
        events = [(noon + 60_000 * minute, 1, "{}") for minute in range(60)]
        events += [(noon - 1000, 2, '{"track":9,"seconds":4}'), (noon - 2000, 3, '{"seconds":600}')]
        history.executemany("INSERT INTO events VALUES(NULL, ?, ?, ?, '', '')", events)
    return start(ZONE)


def test_charts_have_every_hour_of_the_sites_days(worker, visit):
    tab = visit(worker, "#counts?first=2025-11-02&last=2025-11-02")
    counter = tab.role("region", "door, shop")

    def bars(totals):
        expect(counter.locator(".totals")).to_have_text(totals)
        tab.press(counter.get_by_text("As a table"))
        expect(counter.locator("details table")).to_be_visible()
        return tab.rows(counter.locator("details"))

    hours = bars("10 in 6 out")
    assert len(hours) == 25
    assert hours[:4] + hours[-1:] == [
        ["Sun 2 Nov 2025, 00:00", "0", "0"],
        ["Sun 2 Nov 2025, 01:00 (UTC-04:00)", "1", "2"],
        ["Sun 2 Nov 2025, 01:00 (UTC-05:00)", "3", "4"],
        ["Sun 2 Nov 2025, 02:00", "0", "0"],
        ["Sun 2 Nov 2025, 23:00", "5", "0"],
    ]
    assert tab.rows(counter)[25:] == [["dog", "1", "0"], ["person", "9", "6"]]
    heights = [bar.bounding_box()["height"] for bar in counter.locator("rect.in").all()]
    assert [height / heights[0] for height in heights] == pytest.approx([1, 3, 1, 5], abs=0.01)

    tab.field("Class").select_option("person")
    tab.field("By").select_option("day")
    tab.field("First day").fill("2025-10-31")
    assert [row[1:] for row in bars("109 in 106 out")] == [["0", "0"], ["100", "100"], ["9", "6"]]
    assert tab.download("Export CSV").decode().splitlines()[1:] == [
        '2025-11-01T00:00:00-04:00,"shop","door","person",100,100',
        '2025-11-02T00:00:00-04:00,"shop","door","person",9,6',
    ]

    tab.page.goto(f"{tab.home}#counts?first=2025-03-09&last=2025-03-09")
    hours = bars("7 in 6 out")
    assert (len(hours), hours[2]) == (23, ["Sun 9 Mar 2025, 03:00", "7", "6"])


@pytest.fixture
def proxy(worker):
    """The address of a reverse proxy that has the worker under /shop/."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", worker.port)) as connection:
                connection.request("GET", self.path.removeprefix("/shop"), headers=dict(self.headers))
                response = connection.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/shop/"
        server.shutdown()


def test_a_search_pages_and_keeps_the_sites_time_behind_a_proxy(worker, proxy, visit):
    tab = visit(worker, "#search", home=proxy)
    results = tab.role("list", "Results").get_by_role("listitem")
    expect(results).to_have_count(48)
    tab.press("Show more")
    expect(results).to_have_count(61)
    expect(tab.role("button", "Show more")).to_be_hidden()

    for kind, words in {"Tracks": "dog 9", "Outages": "after 10 min"}.items():
        tab.field("Show").select_option(label=kind)
        expect(results).to_contain_text([words])
        expect(results).to_have_count(1)

    tab.field("Show").select_option(label="Events")
    tab.field("From").press_sequentially("02112025")
    tab.field("Camera").focus()
    tab.sees("both a date and a time")
    tab.field("From").fill("2025-11-02T12:10")
    tab.field("To").fill("2025-11-02T12:12")
    tab.page.reload()
    expect(results.locator("time")).to_have_text(["Sun 2 Nov 2025, 12:11:00", "Sun 2 Nov 2025, 12:10:00"])
