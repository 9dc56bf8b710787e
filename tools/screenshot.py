"""Make the README's picture of the console from the demo's runs: `python -m tools.screenshot`."""

import asyncio
import io
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from agentexperience.core import Identity, Memory
from agentexperience.web import Permission, console
from examples import demo
from tools.browser import NO_CHROMIUM, browsing, chromium, serving

PICTURE = Path(__file__).parents[1] / "docs" / "console.png"


async def shoot(database: Path, executable: str) -> bytes:
    with patch.object(demo, "Memory", lambda _: Memory(database)):
        await demo.main()
    me = Identity.for_development("demo")
    async with Memory(database) as memory:
        first = (await memory.acting_as(me).lessons()).items[-1]
        app = console(memory, identify=lambda _: me, allow=set(Permission))
        async with serving(app) as origin, browsing(executable) as page:
            await page.goto(f"{origin}/records/{first.id}")
            await page.set_viewport_size({"width": 1200, "height": 860})
            return await page.screenshot()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shot = asyncio.run(shoot(Path(folder, "demo.db"), chromium() or sys.exit(NO_CHROMIUM)))
    Image.open(io.BytesIO(shot)).quantize(256, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
