"""A support desk for two tenants. Install fastapi, then: uvicorn support_service:app --app-dir examples

A refund waits for a supervisor, for days if need be, and across any number of deploys.
"""

import contextlib
import sqlite3
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from midturn import Agent, FileStore, Hooks, MidturnError, PooledSession, ToolContext, ToolError, tool


class User(BaseModel):
    tenant: str
    name: str
    supervisor: bool = False


class Order(BaseModel):
    id: int
    cents: int
    refunded: int


class Summary(BaseModel):
    outcome: Literal["refunded", "declined", "open"]
    note: str


USERS = {  # stands in for your own authentication
    "Bearer ada": User(tenant="acme", name="ada"),
    "Bearer sam": User(tenant="acme", name="sam", supervisor=True),
    "Bearer zoe": User(tenant="zenith", name="zoe", supervisor=True),
}
ORDERS = """
create table if not exists orders (tenant, id, cents, refunded default 0, primary key (tenant, id));
insert or ignore into orders (tenant, id, cents) values ('acme', 1, 5000), ('acme', 2, 1200), ('zenith', 1, 900);
"""


def query(context: ToolContext, sql: str, **values: int) -> list[Order]:
    """The tenant comes from the message's data, which the model can neither see nor choose."""
    assert context.message and context.message.data
    with contextlib.closing(sqlite3.connect(context.deps)) as database, database:
        database.executescript(ORDERS)
        rows = database.execute(sql, {"tenant": context.message.data["tenant"], **values}).fetchall()
    return [Order(id=id, cents=cents, refunded=refunded) for id, cents, refunded in rows]


@tool(read_only=True)
def orders(context: ToolContext) -> list[Order]:
    """List the customer's orders."""
    return query(context, "select id, cents, refunded from orders where tenant = :tenant")


@tool(on_steer="finish")
def refund(order: int, cents: Annotated[int, Field(gt=0)], context: ToolContext) -> Order:
    """Pay back all or part of an order."""
    sql = """update orders set refunded = refunded + :cents
             where tenant = :tenant and id = :order and refunded + :cents <= cents returning id, cents, refunded"""
    if not (changed := query(context, sql, order=order, cents=cents)):
        raise ToolError("There is no such order, or not that much of it is left to refund.")
    return changed[0]


async def ask_a_supervisor(call: ToolContext) -> str | None:
    if call.name != "refund":
        return None
    answer = await call.approve("Refund {cents} cents of order {order}?".format(**call.arguments))
    return "The supervisor said no." if answer == "no" else None


agent = Agent(
    system="You are a support agent. Look orders up before you refund them.",
    tools=[orders, refund],
    hooks=Hooks(before_call=ask_a_supervisor),
    store=FileStore("tickets"),
)
pool = agent.pool(deps="orders.db")


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with pool:  # leaving it hands running turns over to the next deploy
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(MidturnError)
async def explain(_: Request, error: MidturnError) -> JSONResponse:
    status = {"not_found": 404, "conflict": 409, "invalid": 422, "too_large": 413}.get(error.code, 503)
    return JSONResponse({"detail": str(error)}, status)


async def caller(authorization: Annotated[str, Header()] = "") -> User:
    if authorization not in USERS:
        raise HTTPException(401)
    return USERS[authorization]


Caller = Annotated[User, Depends(caller)]


async def ticket(number: int, user: Caller, request: Request) -> PooledSession:
    """Each tenant has its own ids, so no number can reach another's ticket."""
    create = request.url.path.endswith("/messages")
    return await pool.session(f"{user.tenant}-{number}", create=create, metadata={"tenant": user.tenant})


Ticket = Annotated[PooledSession, Depends(ticket)]


@app.get("/tickets")
async def tickets(user: Caller) -> dict[str, str]:
    return {found.id: found.state for found in await pool.sessions(metadata={"tenant": user.tenant})}


@app.post("/tickets/{number}/messages")
async def say(text: Annotated[str, Body(embed=True)], session: Ticket, user: Caller) -> str:
    """If the agent is at work, this steers it at once."""
    return (await session.send(text, data=user.model_dump())).id


@app.get("/tickets/{number}/approval")
async def approval(session: Ticket) -> dict[str, str] | None:
    asked = (await session.view()).approval
    return {"id": asked.id, "question": asked.detail} if asked else None


@app.post("/tickets/{number}/approval/{id}")
async def decide(id: str, yes: Annotated[bool, Body(embed=True)], session: Ticket, user: Caller) -> None:
    if not user.supervisor:
        raise HTTPException(403)
    await session.answer(id, "yes" if yes else "no")


@app.post("/tickets/{number}/summary")
async def summary(session: Ticket, user: Caller) -> Summary:
    result = await session.run("Sum up this ticket.", output=Summary, data=user.model_dump())
    if result.output is None:
        raise HTTPException(502, result.detail)
    return result.output
