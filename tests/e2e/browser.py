"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import contextlib
import json
import os
import shutil
import subprocess

from tests.e2e import harness
from tests.e2e.web import fetch

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1280,1390",
]


class Browser:
    def __init__(self, driver):
        self._driver, self._session = driver, ""
        chromium = shutil.which("chromium")
        assert chromium, "chromium is not on PATH"
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        wanted = {
            "goog:chromeOptions": {"binary": chromium, "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        self._session = "/" + self._post("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def _send(self, method, path, body=None):
        response = fetch(self._driver, f"/session{self._session}{path}", method=method, body=body)
        assert response.status == 200, response.text
        return response.json()["value"]

    def _post(self, path, **fields):
        return self._send("POST", path, json.dumps(fields))

    def _element(self, selector):
        (found,) = self._post("/element", using="css selector", value=selector).values()
        return f"/element/{found}"

    def close(self):
        self._send("DELETE", "")

    def open(self, url):
        self._post("/url", url=url)

    def run(self, script, *args):
        return self._post("/execute/sync", script=script, args=args)

    def texts(self, selector):
        """Of each visible match, with its spacing simplified."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def wait_for(self, selector, text):
        harness.wait_until(lambda: any(text in each for each in self.texts(selector)), text)

    def click(self, selector):
        self._post(f"{self._element(selector)}/click")

    def submit(self, selector, text):
        self._post(f"{self._element(selector)}/value", text=text + "\n")

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._post(
            "/goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params={"features": features}
        )

    def complaints(self):
        """The errors in the console since the last call, policy violations and failed loads too."""
        return self._post("/se/log", type="browser")

    def screenshot(self):
        return base64.b64decode(self._send("GET", "/screenshot"))


@contextlib.contextmanager
def launch():
    port = harness.free_port()
    with subprocess.Popen(["chromedriver", f"--port={port}"]) as driver:
        try:
            harness.wait_until(lambda: harness.is_listening(port), "chromedriver")
            with contextlib.closing(Browser(f"127.0.0.1:{port}")) as browser:
                yield browser
        finally:
            driver.terminate()
