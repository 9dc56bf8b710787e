"""An ASGI app on loopback, and a headless Chromium to open it in."""

import asyncio
import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from playwright.async_api import Page, async_playwright
from starlette.types import ASGIApp

NO_CHROMIUM = "put Chromium on PATH, or name it in AGENTEXPERIENCE_TEST_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")


def chromium() -> str | None:
    named = os.environ.get("AGENTEXPERIENCE_TEST_CHROMIUM")
    return next(filter(None, map(shutil.which, [named] if named else _NAMES)), None)


@asynccontextmanager
async def serving(app: ASGIApp) -> AsyncIterator[str]:
    """Serve `app` on a free port, and give its origin."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


@asynccontextmanager
async def browsing(executable: str) -> AsyncIterator[Page]:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=_OFFLINE)
        try:
            yield await browser.new_page(viewport={"width": 1200, "height": 800})
        finally:
            await browser.close()
