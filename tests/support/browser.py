"""Headless chromium, driven over the DevTools protocol. It can reach only 127.0.0.1."""

import itertools
import json
import os
import select
import subprocess
import time

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_MOST_SECONDS = 90


class Browser:
    """One tab. `events` has all that it has reported, such as requests and exceptions."""

    def __init__(self, program, profile, width=1280, height=720):
        flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # It reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen([*command, *flags], **pipes)
        self._numbers, self._unread, self._session = itertools.count(1), b"", {}
        self.events = []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        self.send("Network.enable")
        self.send("Runtime.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def send(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True)
        return answer["result"].get("value")

    def wait_for_text(self, text):
        """The page's text, once it has this in it."""
        deadline = time.monotonic() + _MOST_SECONDS
        later = "new Promise(done => setTimeout(() => done(document.body?.innerText), 200))"
        while text not in (shown := self.evaluate(later) or ""):
            assert time.monotonic() < deadline, shown
        return shown

    def reported(self, method):
        return [each["params"] for each in self.events if each.get("method") == method]

    def close(self):
        self._process.stdin.write(b'{"id": 0, "method": "Browser.close"}\0')
        try:
            self._process.wait(_MOST_SECONDS)
        finally:
            self._process.kill()
            self._process.stdin.close()
            self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _MOST_SECONDS)[0], "no answer"
            piece = self._process.stdout.read(1 << 16)
            assert piece, "chromium has exited"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
