"""Debian's Chromium and Firefox, behind the few actions that the tests need.

Playwright drives only its own build of Firefox, so Debian's is spoken to directly, in WebDriver BiDi.
"""

import json
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PATIENCE = 30  # seconds


class Tab:
    """A page from the disk. `trouble` gathers console errors, dialogs, and requests for anything else."""

    def __init__(self):
        self.trouble, self.address = [], ""

    def note_request(self, address):
        if address != self.address and not address.startswith(("data:", "blob:")):
            self.trouble.append(address)

    def all(self, selector, of="e => e.textContent"):
        return self.run(f"s => [...document.querySelectorAll(s)].map({of})", selector)

    def one(self, selector, of="e => e.textContent"):
        return self.run(f"s => ({of})(document.querySelector(s))", selector)

    def wait(self, condition, argument=None):
        end = time.monotonic() + PATIENCE
        while not self.run(f"a => Boolean(({condition})(a))", argument):
            assert time.monotonic() < end, f"Never true: {condition} of {argument}"
            time.sleep(0.02)

    def wait_for(self, selector):
        self.wait("s => document.querySelector(s)", selector)

    def centre(self, selector):
        """Scroll to an element, and return where it then is."""
        self.one(selector, "e => e.scrollIntoView({block: 'center', inline: 'nearest'})")
        return self.one(selector, "e => (r => [r.x + r.width / 2, r.y + r.height / 2])(e.getBoundingClientRect())")

    def click(self, selector):
        self.point(*self.centre(selector), click=True)

    def set(self, selector, value):
        """Fill a box or choose from a list."""
        self.run(
            """([selector, value]) => {
              const control = Object.assign(document.querySelector(selector), { value });
              for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
            }""",
            [selector, value],
        )


class ChromiumTab(Tab):
    def __init__(self, page):
        super().__init__()
        self.page = page
        page.on("console", lambda said: said.type in ("error", "warning") and self.trouble.append(said.text))
        page.on("pageerror", lambda error: self.trouble.append(error))
        page.on("dialog", lambda dialog: (self.trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: self.note_request(request.url))

    def open(self, path):
        self.address = path.as_uri()
        self.page.goto(self.address)

    def run(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def point(self, x, y, click=False):
        (self.page.mouse.click if click else self.page.mouse.move)(x, y)

    def press(self, key):
        self.page.keyboard.press(key)

    def print(self):
        self.page.pdf()

    def download(self, selector):
        """Click, and return the name and text of the file that is saved."""
        with self.page.expect_download() as started:
            self.click(selector)
        return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8")


@contextmanager
def chromium(program, folder):
    from playwright.sync_api import sync_playwright

    # Without these, Chromium itself calls home.
    quiet = ["quic", "background-networking", "component-update", "sync", "gpu"]
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
        browser = playwright.chromium.launch(executable_path=program, args=flags, downloads_path=folder)
        context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
        context.set_default_timeout(1000 * PATIENCE)
        yield ChromiumTab(context.new_page())
        browser.close()


class FirefoxTab(Tab):
    KEYS = (("Tab", "\ue004"), ("Enter", "\ue006"), ("ArrowRight", "\ue014"), ("ArrowDown", "\ue015"))
    EVENTS = (
        "log.entryAdded",
        "network.beforeRequestSent",
        "browsingContext.userPromptOpened",
        "browsingContext.downloadEnd",
    )

    def __init__(self, socket):
        super().__init__()
        self.socket, self.numbers, self.saved = socket, count(), []
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=self.EVENTS, contexts=[self.context])

    def send(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := self.receive()).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    def receive(self):
        message = json.loads(self.socket.recv(PATIENCE))
        match message:
            case {"method": "network.beforeRequestSent", "params": {"request": {"url": address}}}:
                self.note_request(address)
            case {"method": "browsingContext.downloadEnd", "params": {"filepath": path}}:
                self.saved.append(Path(path))
            case {"params": {"level": "error" | "warn", "text": text} | {"message": text}}:
                self.trouble.append(text)
        return message

    def open(self, path):
        self.address = path.as_uri()
        self.send("browsingContext.navigate", context=self.context, url=self.address, wait="complete")

    def run(self, function, argument=None):
        call = f"(async () => JSON.stringify((await ({function})({json.dumps(argument)})) ?? null))()"
        outcome = self.send("script.evaluate", expression=call, target={"context": self.context}, awaitPromise=True)
        assert outcome["type"] == "success", outcome["exceptionDetails"]["text"]
        return json.loads(outcome["result"]["value"])

    def resize(self, width, height):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})

    def perform(self, kind, *actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def point(self, x, y, click=False):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp") if click]
        self.perform("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}, *presses)

    def press(self, key):
        self.perform("key", *({"type": kind, "value": dict(self.KEYS)[key]} for kind in ("keyDown", "keyUp")))

    def print(self):
        self.send("browsingContext.print", context=self.context, pageRanges=[1])

    def download(self, selector):
        self.click(selector)
        while not self.saved:
            self.receive()
        path = self.saved.pop()
        return path.name, path.read_text(encoding="utf-8")


@contextmanager
def firefox(program, folder):
    from websockets.sync.client import connect

    settings = {
        # With no name to look up and no proxy, Firefox cannot call home.
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
        "dom.events.testing.asyncClipboard": True,
        "ui.useOverlayScrollbars": 1,  # as on a phone
    }
    (folder / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in settings.items()))
    command = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "BiDi listening on" in line).split()[-1]
            process.stderr.close()  # or else it would fill up
            with connect(f"{address}/session", proxy=None, max_size=None, ping_interval=None) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()
