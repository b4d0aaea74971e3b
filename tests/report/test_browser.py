"""The page in headless Chromium, watched through the DevTools protocol."""

import json
import os
import shutil
import subprocess
import threading

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
    "--remote-debugging-pipe",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
STATE = """({
    images: [...document.images].map(image => image.naturalWidth > 0),
    scripts: document.scripts.length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    text: document.body.innerText,
})"""


class Browser:
    def __init__(self, process):
        self.process, self.events, self.session = process, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.read()):
            pass
        return message["result"]

    def read(self):
        message = bytearray()
        while (byte := self.process.stdout.read(1)) not in (b"\0", b""):
            message += byte
        self.events.append(json.loads(message))
        return self.events[-1]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def visit(self, file):
        """The page's state, its errors, and what it asked for beyond itself."""
        self.events.clear()
        self.call("Page.navigate", url=file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.read()
        state = self.call("Runtime.evaluate", expression=STATE, returnByValue=True)["result"]["value"]
        urls = [one["request"]["url"] for one in self.seen("Network.requestWillBeSent")]
        requests = [url for url in urls if url != file.as_uri() and not url.startswith("data:")]
        return state, self.seen("Log.entryAdded", "Runtime.exceptionThrown"), requests


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = [
        "sh",
        "-c",
        'exec "$@" 3<&0 4>&1 >/dev/null 2>&1',
        "sh",
        program,
        *FLAGS,
        f"--user-data-dir={tmp_path}/b",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield Browser(process)
        finally:
            watchdog.cancel()
            process.terminate()


def test_the_report_opens_with_no_error_and_no_request(browser, full, tmp_path):
    findings, folder = full
    state, errors, requests = browser.visit(folder / "report.html")
    assert (errors, requests) == ([], [])
    assert state["images"] == [True] * 9 and state["scripts"] == 0 and not state["overflows"]
    assert all(name in state["text"] for name in findings.target.classes)

    # The same watch does see a faulty page.
    (faulty := tmp_path / "faulty.html").write_text("<img src=missing.png><script>undefinedName</script>")
    state, errors, requests = browser.visit(faulty)
    assert state["images"] == [False] and errors and requests == [(tmp_path / "missing.png").as_uri()]
