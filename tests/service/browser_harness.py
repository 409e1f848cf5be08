"""A controller on a real socket, with Chromium as its client. It can stall, drop responses and restart."""

import asyncio
import socket
import threading

import httpx
import uvicorn
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.ui import Select, WebDriverWait

from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.service.factories import AUTH_HEADERS

TIMEOUT_SECONDS = 30
FIND_VISIBLE_SCRIPT = """
const [selector, text] = arguments;
const elements = [...document.querySelectorAll(selector)];
return elements.find((element) => element.checkVisibility() && element.textContent.includes(text));
"""
ADVANCE_CLOCK_SCRIPT = """
const [now, durationMs] = [Date.now, arguments[0]];
Date.now = () => now() + durationMs;
document.onvisibilitychange();
"""
FAST_POLLING_SCRIPT = """
const originalSetTimeout = setTimeout;
setTimeout = (callback, ms) => originalSetTimeout(callback, ms === 1000 ? 200 : ms);
"""


class BrowserHarness:
    def __init__(self, browser):
        self.browser = browser
        self.port = 0
        self.is_stalled = False  # requests wait while this is set
        self.drops_responses = False  # changes take effect, but their response bodies are not sent

    def start(self, topology, state_path, **options):
        """Start a controller, on the port of any previous one. Slices are on links by default."""
        self.controller = Controller(configure(topology, **{"transport": "links"} | options), state_path)
        self._app = create_app(self.controller, "secret")
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = httpx.Client(base_url=self.url, headers=AUTH_HEADERS, trust_env=False, timeout=300)
        config = uvicorn.Config(self._handle_request, interface="asgi3", log_config=None)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self.is_stalled = False
        self._server.should_exit = True
        self.api.close()
        self._thread.join()

    async def _handle_request(self, scope, receive, send):
        async def send_headers_only(message):
            if message["type"] == "http.response.start":
                await send(message)

        while self.is_stalled:
            await asyncio.sleep(0.02)
        is_change = scope.get("method") in ("PUT", "DELETE") and b"dry_run" not in scope["query_string"]
        await self._app(scope, receive, send_headers_only if self.drops_responses and is_change else send)

    def sign_in(self, token="secret"):
        """Load the page and submit `token`. The page then polls every 0.2 s instead of every second."""
        self.browser.get(self.url)
        self.browser.execute_script(FAST_POLLING_SCRIPT)
        self.find_all("#token")[0].send_keys(token + "\n")

    def find_all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def wait_until(self, condition):
        wait = WebDriverWait(self.browser, TIMEOUT_SECONDS, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def wait_for_text(self, selector, text):
        """Return the first visible element that matches `selector` and contains `text`."""
        return self.wait_until(lambda: self.browser.execute_script(FIND_VISIBLE_SCRIPT, selector, text))

    def wait_for_enabled(self, selector):
        return self.wait_for_text(f"{selector}:enabled", "")

    def get_link_ids(self, class_name):
        return {link.get_attribute("data-link") for link in self.find_all(f"#map [data-link].{class_name}")}

    def get_text(self, selector):
        return self.find_all(selector)[0].text

    def click(self, selector, text=""):
        """Click the first enabled element that matches `selector` and contains `text`, once there is one."""

        def try_click():
            self.wait_for_text(f"{selector}:not(:disabled, [inert] *)", text).click()
            return True

        self.wait_until(try_click)

    def select_option(self, selector, text):
        Select(self.wait_for_text(selector, text)).select_by_visible_text(text)

    def select_element(self, name):
        self.wait_for_text("#status", "Live")
        self.select_option("#element", name)

    def advance_clock(self, duration_ms):
        """Make the page's clock jump, so that no test waits or depends on a machine's speed."""
        self.browser.execute_script(ADVANCE_CLOCK_SCRIPT, duration_ms)
