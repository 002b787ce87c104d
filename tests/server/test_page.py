"""The page in headless Chromium, against a server process on loopback."""

import csv
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import tagjax
from tagjax import Dataset

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MARKUP = "<img src=x onerror=alert(1)>"
ITEM_COUNT = 25
TIMEOUT_SECONDS = 120

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")


class Server:
    """`tagjax serve --review`, with two models that suggest the same tags for every item."""

    def __init__(self, directory):
        self.items, self.changes = directory / "items.csv", directory / "changes.csv"
        titles = [MARKUP, "w" * 300, *(f"Title {i}" for i in range(3, ITEM_COUNT + 1))]
        with self.items.open("w", newline="") as file:
            rows = [[number, title, ""] for number, title in enumerate(titles, 1)]
            csv.writer(file).writerows(
                [["id", "title", "tags"], *rows, [99, "Last", "rye|saffron"]]
            )
        self.models = [directory / "food.tagjax", directory / "markup.tagjax"]
        for path, tag in zip(self.models, ["rye", MARKUP], strict=True):
            tagjax.train(Dataset.from_lists([[tag, "soup"], [tag]]), "popularity").save(path)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self):
        options = ["--port", self.port, "--review", self.items, "--changes", self.changes]
        command = [sys.executable, "-m", "tagjax", "serve", *self.models, *options]
        self.process = subprocess.Popen(list(map(str, command)), cwd=Path(__file__).parents[2])
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        pytest.fail("The server did not start.")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def read_decisions(self, item_id):
        accepted, rejected, _ = tagjax.read_decisions(self.changes)
        return [[c.tag for c in group if c.id == str(item_id)] for group in (accepted, rejected)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("page"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser, server):
    """Open tabs in which no script may fail, and no request may leave the server."""
    context, problems = browser.new_context(), []
    context.on("weberror", lambda event: problems.append(event.error))
    context.on("console", lambda log: "Security Policy" in log.text and problems.append(log.text))
    context.on("request", lambda sent: server.url in sent.url or problems.append(sent.url))

    def open_tab():
        page = context.new_page()
        page.goto(server.url)
        expect(page.locator(".entry.current")).to_be_visible()
        return page

    yield open_tab
    context.close()
    assert problems == []


def find_entry(page, item_id, tag):
    title = page.get_by_role("heading", name=f"Title {item_id}", exact=True)
    return page.locator(".group", has=title).locator(
        ".entry", has=page.get_by_text(tag, exact=True)
    )


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_keyboard_decides_adds_and_undoes(open_page, server):
    page = open_page()
    find_entry(page, 3, "rye").focus()
    press_keys(page, "y n y u")
    expect(find_entry(page, 3, "soup")).to_contain_text("Rejected")
    expect(page.locator("#review-status")).to_have_text("rye: undecided")
    expect(find_entry(page, 4, "rye")).to_be_focused()
    assert (server.read_decisions(3), server.read_decisions(4)) == ([["rye"], ["soup"]], [[], []])

    press_keys(page, "ArrowLeft t s a f")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(["saffron"])
    press_keys(page, "ArrowDown Enter")
    expect(find_entry(page, 3, "saffron")).to_be_focused()
    assert server.read_decisions(3)[0] == ["rye", "saffron"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename == "tagged-items.csv"
    assert "3,Title 3,rye|saffron" in download.value.path().read_text()
    press_keys(page, "Control+z")
    expect(find_entry(page, 3, "saffron")).to_have_count(0)
    assert server.read_decisions(3)[0] == ["rye"]


def test_filters_and_undo_across_pages(open_page, server):
    page = open_page()
    page.get_by_label("Show").select_option("proposals")
    page.get_by_label("Maximum score").fill("0.5")
    page.get_by_role("combobox", name="Tag", exact=True).fill("sou")
    expect(page.locator("#page-range")).to_have_text("1–20 of 26")
    expect(page.locator(".entry .name")).to_have_text(["soup"] * 20)
    find_entry(page, 20, "soup").focus()
    press_keys(page, "y")
    expect(find_entry(page, 21, "soup")).to_be_focused()
    assert server.read_decisions(20) == [["soup"], []]
    press_keys(page, "u")
    expect(find_entry(page, 20, "soup")).to_be_focused()
    assert server.read_decisions(20) == [[], []]


def test_stale_tab_shows_other_tabs_decision(open_page, server):
    first, second = open_page(), open_page()
    find_entry(first, 6, "rye").get_by_role("button", name="Accept").click()
    expect(find_entry(first, 6, "rye")).to_contain_text("Accepted")
    for tag in ("rye", "soup"):
        find_entry(second, 6, tag).get_by_role("button", name="Reject").click()
    expect(find_entry(second, 6, "soup")).to_contain_text("Rejected")
    expect(find_entry(second, 6, "rye")).to_contain_text("Accepted")
    expect(second.get_by_role("alert")).to_contain_text("another tab")
    assert server.read_decisions(6) == [["rye"], ["soup"]]


def test_markup_stays_text_and_page_fits_phone(open_page):
    page = open_page()
    page.set_viewport_size({"width": 320, "height": 640})
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.get_by_role("link", name="Try an item").click()
    page.get_by_label("Model").select_option("markup")
    suggestion = page.locator("#suggestions .entry").first
    expect(suggestion).to_contain_text(re.compile(rf"{re.escape(MARKUP)}.*common", re.DOTALL))
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_kill_loses_no_confirmed_decision(open_page, server, tmp_path):
    page = open_page()
    find_entry(page, 8, "rye").focus()
    press_keys(page, "y n")
    expect(find_entry(page, 8, "soup")).to_contain_text("Rejected")
    server.kill()
    progress = page.locator("#progress-text").inner_text()
    press_keys(page, "y")
    expect(page.get_by_role("alert")).to_contain_text("not confirmed")
    expect(find_entry(page, 9, "rye")).to_have_attribute("data-state", "undecided")
    tagjax.apply_changes(server.changes, server.items, tmp_path / "copy.csv")
    assert "8,Title 8,rye\n9,Title 9,\n" in (tmp_path / "copy.csv").read_text()

    server.start()
    page.reload()
    expect(page.locator("#progress-text")).to_have_text(progress)
    expect(find_entry(page, 8, "rye")).to_have_count(0)
    assert server.read_decisions(8) == [["rye"], ["soup"]]
