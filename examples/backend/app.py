"""The service: one `Memory` and one agent for each worker, and an identity for each request."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Annotated, Literal

from agent_framework import Message
from fastapi import Depends, FastAPI, HTTPException, Path
from fastapi.responses import StreamingResponse
from msgspec.structs import replace
from pydantic import BaseModel, Field, StrictBool

from agentexperience.core import Identity, Memory, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.web import console

from .agent import support_agent
from .auth import authenticate, configured_keys

ID = r"^[\w.-]{1,100}$"
Ticket = Annotated[str, Path(pattern=ID)]


class Said(BaseModel):
    role: Literal["user", "assistant"]
    text: str


class Turn(BaseModel):
    customer: str = Field(pattern=ID)
    messages: list[Said] = Field(min_length=1, description="The conversation so far, oldest first.")


class Verdict(BaseModel):
    stayed_closed: StrictBool


keys = configured_keys()
memory = Memory(os.environ["AGENTEXPERIENCE_DB"])

caller: ContextVar[Identity] = ContextVar("caller")
current_ticket: ContextVar[str] = ContextVar("ticket")
agent = use_experience(
    support_agent(),
    memory,
    identity=caller.get,
    key=current_ticket.get,
    verify=tool_succeeded("close_ticket"),
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with memory:  # Leaving it waits for the runs that are still being stored.
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/console", console(memory, identify=authenticate(keys, "console")))


@app.post("/tickets/{ticket}/turns")
async def converse(
    ticket: Ticket, turn: Turn, identity: Annotated[Identity, Depends(authenticate(keys, "chat"))]
) -> StreamingResponse:
    caller.set(replace(identity, subject=turn.customer))
    current_ticket.set(ticket)

    async def reply() -> AsyncIterator[str]:
        messages = [Message(said.role, [said.text]) for said in turn.messages]
        async with agent.run(messages, stream=True) as stream:  # A disconnect ends the turn as cancelled.
            async for update in stream:
                yield update.text

    return StreamingResponse(reply(), media_type="text/plain")


@app.post("/webhooks/tickets/{ticket}")
async def settle(
    ticket: Ticket, verdict: Verdict, identity: Annotated[Identity, Depends(authenticate(keys, "webhook"))]
) -> dict[str, str | None]:
    mine = memory.acting_as(identity)
    settled = await mine.settle(ticket, passed=verdict.stayed_closed, check="stayed-closed")
    if settled.outcome == "RunNotFound":
        raise HTTPException(404, "No such ticket")
    if settled.failed:
        raise HTTPException(503, "Not settled: send it again")
    return {"outcome": settled.outcome, "status": settled.status}
