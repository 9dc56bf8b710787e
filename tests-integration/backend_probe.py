"""The backend example, plus a route that says which worker answered and what it still holds."""

import asyncio
import gc
import os

from agentexperience.core import Run
from examples.backend.app import app


@app.get("/probe/worker")
async def worker():
    return os.getpid()


@app.get("/probe/held")
async def held():
    tasks = len(asyncio.all_tasks())
    gc.collect()
    return {"tasks": tasks, "runs": sum(type(each) is Run for each in gc.get_objects())}


gc.freeze()  # Imports are no leak, and scanning them is slow.
