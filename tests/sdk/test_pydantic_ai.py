"""The real Pydantic AI, with a scripted model."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as AnyModel

import tallystick
from tallystick.pydantic_ai import Gate
from tests.sdk.support import entries, field


class Sum(BaseModel):
    usd: int


def clerk(tools, *turns, name="a-model"):
    """An agent whose model calls the tools named in each turn, and then is done."""
    script = iter(turns)

    def reply(messages, info):
        names = next(script, ())
        calls = [ToolCallPart(name, {"n": 1, "amount": {"usd": 30}}, name) for name in names]
        usage = RequestUsage(input_tokens=100, cache_read_tokens=60, output_tokens=7)
        return ModelResponse([TextPart("It is owed." if names else "Done."), *calls], usage=usage)

    def look(context: RunContext, n: int, amount: Sum) -> str:
        return tools.look(n=n)

    def refund(n: int, amount: Sum) -> str:
        return tools.refund(usd=amount.usd)

    def edit(n: int, amount: Sum) -> str:
        raise ModelRetry("the disk is full")

    model = FunctionModel(reply, model_name=name)
    return Agent(model, tools=[look, refund, edit], output_type=[str, DeferredToolRequests])


def start(agent, run):
    return asyncio.run(agent.run("Refund it.", capabilities=[Gate(run)]))


def resume(agent, run, saved, call):
    history = ModelMessagesTypeAdapter.validate_json(saved)
    results = DeferredToolResults(approvals={call: True})
    return asyncio.run(
        agent.run(message_history=history, deferred_tool_results=results, capabilities=[Gate(run)])
    )


def told(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part.content for part in parts if part.part_kind == "tool-return"]


@pytest.mark.parametrize(
    ("answer", "paid", "heard"),
    [
        (["approve"], [30], "paid"),
        (["approve", "--args", '{"n": 1, "amount": {"usd": 20}}'], [20], "paid"),
        (["reject"], [], "refund was not run: a reviewer rejected it"),
        (
            ["reject", "--note", "Paid twice."],
            [],
            "refund was not run: a reviewer rejected it. The reviewer's note: Paid twice.",
        ),
    ],
)
def test_a_call_is_deferred_until_the_ledger_answers(cli, sdk, tools, answer, paid, heard):
    with sdk().run("r") as run:
        result = start(clerk(tools, ["look", "refund"]), run)
    assert [call.tool_name for call in result.output.approvals] == ["refund"]
    assert "It is owed." in cli("inbox").out
    saved = result.all_messages_json()

    with sdk().run("r") as run:
        assert resume(clerk(tools), run, saved, "refund").output.approvals
    assert field(cli.ledger, "run.finished", "outcome") == []

    cli(answer[0], "r", "refund", *answer[1:])
    with sdk().run("r") as run:
        result = resume(clerk(tools), run, saved, "refund")
    assert (result.output, told(result)) == ("Done.", ["seen", heard])
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]
    resume(clerk(tools), run, saved, "refund")
    assert tools == [("look", {"n": 1}), *(("refund", {"usd": usd}) for usd in paid)]


def test_usage_is_priced_and_a_cap_stops_the_agent(cli, sdk, tools):
    run = sdk("[budget]\nrun_usd = 0.0001").run("r")
    assert start(clerk(tools, ["look"], name="gpt-5.5"), run).output.approvals
    assert tools == []
    assert cli.sql("select usd from runs") == [{"usd": pytest.approx(0.00044)}]


def test_usage_failures_and_repeated_ids_are_recorded(cli, policy, tools):
    async def main():
        ledger = tallystick.AsyncLedger(cli.ledger, policy=policy())
        async with ledger, ledger.run("r") as run:
            await clerk(tools, ["look"], ["look", "edit"]).run("Go.", capabilities=[Gate(run)])

    asyncio.run(main())
    done = {e.data["action"]: e.data["ok"] for e in entries(cli.ledger, "action.done")}
    assert done == {"look": True, "look.2": True, "edit": False}
    names = ("model", "input_tokens", "cache_read_tokens", "output_tokens")
    used = [[e.data[name] for name in names] for e in entries(cli.ledger, "usage.recorded")]
    assert used == [["a-model", 40, 60, 7]] * 3


def test_the_usage_of_a_streamed_answer_is_recorded(cli, sdk):
    async def main():
        gate = Gate(sdk().run("r"))
        async with Agent(AnyModel()).run_stream("Go.", capabilities=[gate]) as result:
            await result.get_output()
        return result.usage.output_tokens

    assert [asyncio.run(main())] == field(cli.ledger, "usage.recorded", "output_tokens")


def test_a_pause_defers_and_a_halt_raises(cli, sdk, tools):
    run = sdk().run("r")
    cli("pause", "r")
    saved = start(clerk(tools, ["look"]), run).all_messages_json()
    assert tools == []
    cli("resume", "r")
    assert told(resume(clerk(tools), run, saved, "look")) == ["seen"]
    cli("halt", "r")
    with pytest.raises(tallystick.HaltedError):
        start(clerk(tools, ["refund"]), run)


def test_without_the_adapter_a_tool_may_take_the_context(cli, sdk, tools):
    def look(context: RunContext[str], n: int) -> str:
        return context.deps

    with sdk().run("r") as run:
        agent = Agent(AnyModel(), deps_type=str, tools=[run.tool(look)])
        asyncio.run(agent.run("Go.", deps="a secret"))
    [done] = entries(cli.ledger, "action.done")
    assert (done.data["args"], done.data["output"]) == ({"n": 0}, "a secret")
