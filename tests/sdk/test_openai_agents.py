"""The real OpenAI Agents SDK, with its own scripted model."""

import asyncio

import agents
import pytest
from agents import Agent, RunContextWrapper, Runner, RunState, function_tool, handoff
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp.types import CallToolResult, TextContent
from mcp.types import Tool as McpTool
from openai.types.responses import ResponseFunctionShellToolCall
from openai.types.responses.response_usage import InputTokensDetails

import tallystick
from tallystick.openai_agents import gated, recheck
from tests.sdk.support import entries, field

DONE = [assistant_message("Done.")]


@pytest.fixture(autouse=True)
def no_traces():
    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)


def calling(*names):
    calls = [function_call(name, {"n": 1}, call_id=name) for name in names]
    return [assistant_message("It is owed."), *calls]


def clerk(tools, *steps, name="clerk", **options):
    @function_tool
    def look(context: RunContextWrapper, n: int) -> str:
        assert isinstance(context, RunContextWrapper)
        return tools.look(n=n)

    @function_tool
    def refund(n: int, currency: str = "USD") -> str:
        return tools.refund(n=n)

    @function_tool
    def edit(n: int) -> str:
        raise OSError("the disk is full")

    cached = InputTokensDetails(cached_tokens=60, cache_write_tokens=0)
    usage = agents.Usage(1, 100, cached, 7)
    model = ScriptedModel(steps, default_usage=usage)
    model.model = "a-model"
    return Agent(name, model=model, **{"tools": [look, refund, edit], **options})


def run_agent(agent, given="Refund it."):
    return asyncio.run(Runner.run(agent, given))


def resume(agent, saved):
    async def resuming():
        state = await RunState.from_string(agent, saved) if isinstance(saved, str) else saved
        return await Runner.run(agent, await recheck(state))

    return asyncio.run(resuming())


def test_usage_is_priced_and_a_cap_stops_the_agent(cli, sdk, tools):
    agent, ledger = clerk(tools, calling("look"), DONE), sdk("[budget]\nrun_usd = 0.0001")
    agent.model.model = "gpt-5.5"
    assert run_agent(gated(agent, ledger.run("r"))).interruptions
    assert tools == []
    assert cli.sql("select usd from runs") == [{"usd": pytest.approx(0.00044)}]


def test_an_agent_that_names_no_model_is_priced_as_the_default(cli, sdk, tools, monkeypatch):
    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "gpt-5.5")
    agent = clerk(tools, DONE)
    monkeypatch.setattr(agents.MultiProvider, "get_model", lambda *_: agent.model)
    run_agent(gated(agent.clone(model=None), sdk().run("r")))
    assert cli.sql("select usd from runs") == [{"usd": pytest.approx(0.00044)}]


def told(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


@pytest.mark.parametrize(
    ("answer", "paid", "heard"),
    [
        (["approve"], [1], "paid"),
        (["approve", "--args", '{"n": 2}'], [2], "paid"),
        (["reject"], [], "refund was not run: a reviewer rejected it"),
    ],
)
def test_a_call_interrupts_and_resumes_from_a_saved_state(cli, sdk, tools, answer, paid, heard):
    with sdk().run("r") as run:
        result = run_agent(gated(clerk(tools, calling("look", "refund")), run))
    assert [item.name for item in result.interruptions] == ["refund"]
    assert "It is owed." in cli("inbox").out
    saved = result.to_state().to_string()

    with sdk().run("r") as run:
        assert not run.status().ready
        assert resume(gated(clerk(tools), run), saved).interruptions
    assert field(cli.ledger, "run.finished", "outcome") == []

    cli(answer[0], "r", "refund", *answer[1:])
    with sdk().run("r") as run:
        assert run.status().ready
        result = resume(gated(clerk(tools, DONE), run), saved)
    assert (result.final_output, told(result)) == ("Done.", ["seen", heard])
    assert tools == [("look", {"n": 1}), *(("refund", {"n": n}) for n in paid)]
    assert len(entries(cli.ledger, "approval.requested")) == 1
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_only_the_ledger_approves_and_a_call_runs_once(cli, sdk, tools):
    run = sdk().run("r")
    agent = gated(clerk(tools, calling("refund"), DONE, DONE), run)
    state = run_agent(agent).to_state()
    state.approve(*state.get_interruptions())
    saved = state.to_string()
    with pytest.raises(tallystick.PendingError):
        resume(agent, saved)
    assert tools == []
    cli("approve", "r", "refund")
    assert told(resume(agent, saved)) == ["paid"]
    assert told(resume(agent, saved)) == ["refund was not run: it has already run"]


@pytest.mark.parametrize("streamed", [False, True])
def test_usage_and_failures_are_recorded_and_own_hooks_kept(cli, policy, tools, streamed):
    heard = []

    class Hooks(agents.AgentHooks):
        async def on_start(self, context, agent):
            heard.append("start")

        async def on_llm_end(self, context, agent, response):
            heard.append("model")

    async def main():
        original = clerk(tools, calling("edit"), DONE, hooks=Hooks())
        async with tallystick.AsyncLedger(cli.ledger, policy=policy()) as ledger:
            agent = gated(original, ledger.run("r"))
            if not streamed:
                return await Runner.run(agent, "Go.")
            result = Runner.run_streamed(agent, "Go.")
            async for _ in result.stream_events():
                pass
            return result

    assert "error" in told(asyncio.run(main()))[0]
    assert heard == ["start", "model", "model"]
    [done] = entries(cli.ledger, "action.done")
    assert (done.data["ok"], done.data["output"]) == (False, "OSError: the disk is full")
    names = ("model", "input_tokens", "cache_read_tokens", "output_tokens")
    used = [[e.data[name] for name in names] for e in entries(cli.ledger, "usage.recorded")]
    assert used == [["a-model", 40, 60, 7]] * 2


def test_a_pause_interrupts_and_a_halt_raises(cli, sdk, tools):
    with sdk().run("r") as run:
        agent = gated(clerk(tools, calling("look"), DONE, calling("refund")), run)
        cli("pause", "r")
        saved = run_agent(agent).to_state().to_string()
    assert (tools, run.status().state) == ([], "paused")
    cli("resume", "r")
    assert told(resume(agent, saved)) == ["seen"]
    cli("halt", "r")
    with pytest.raises(tallystick.HaltedError):
        run_agent(agent)


@pytest.mark.parametrize("wrapped", [lambda agent: agent, handoff])
def test_an_agent_that_is_handed_off_to_is_gated(cli, sdk, tools, wrapped):
    payer = clerk(tools, calling("refund"), DONE, name="payer")
    transfer = [function_call("transfer_to_payer", {}, call_id="t")]
    desk = clerk(tools, transfer, handoffs=[wrapped(payer)])
    payer.handoffs.append(desk)
    saved = run_agent(gated(desk, sdk().run("r"))).to_state().to_string()
    assert tools == []
    cli("approve", "r", "refund")
    assert told(resume(gated(desk, sdk().run("r")), saved)) == ["paid"]


def test_an_agent_that_is_a_tool_must_be_gated_too(cli, sdk, tools):
    run, payer = sdk().run("r"), clerk(tools, calling("refund"), DONE, name="payer")
    steps = [[function_call("pay", {"input": "Pay."}, call_id="p")], DONE]
    desk = Agent("desk", model=ScriptedModel(steps), tools=[payer.as_tool("pay", "Pays.")])
    with pytest.raises(tallystick.UsageError, match="as_tool"):
        gated(desk, run)
    agent = gated(desk.clone(tools=[gated(payer, run).as_tool("pay", "Pays.")]), run)
    state = run_agent(agent).to_state()
    cli("approve", "r", "refund")
    assert resume(agent, state).final_output == "Done."
    assert tools == [("refund", {"n": 1})]


def test_the_tools_of_an_mcp_server_are_gated(cli, sdk, tools):
    class Payments(MCPServer):
        name = "payments"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_, **__):
            schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
            return [McpTool(name="refund", input_schema=schema)]

        async def call_tool(self, tool_name, arguments, meta=None):
            return CallToolResult(content=[TextContent(text=tools.refund(**arguments))])

    model = ScriptedModel([calling("refund"), DONE])
    agent = gated(Agent("clerk", model=model, mcp_servers=[Payments()]), sdk().run("r"))
    saved = run_agent(agent).to_state().to_string()
    assert tools == []
    cli("approve", "r", "refund")
    assert resume(agent, saved).final_output == "Done."
    assert tools == [("refund", {"n": 1})]


def test_a_tool_that_asks_for_approval_itself_is_left_to_the_program(sdk, tools):
    original = clerk(tools, calling("look"), DONE)
    original.tools[0].needs_approval = True
    agent = gated(original, sdk().run("r"))
    state = resume(agent, run_agent(agent).to_state()).to_state()
    assert tools == []
    state.approve(*state.get_interruptions())
    assert told(resume(agent, state)) == ["seen"]


def test_a_shell_is_gated_by_its_commands(cli):
    def shell(call_id, *commands):
        call = {"id": call_id, "call_id": call_id, "action": {"commands": commands}}
        return [ResponseFunctionShellToolCall(type="shell_call", status="completed", **call)]

    seen, ledger = [], tallystick.Ledger(cli.ledger)
    tool = agents.ShellTool(lambda request: seen.extend(request.data.action.commands) or "fine")
    model = ScriptedModel([shell("a", "ls"), shell("b", "ls", "git push"), DONE])
    agent = gated(Agent("coder", model=model, tools=[tool]), ledger.run("r"))
    state = run_agent(agent).to_state()
    assert seen == ["ls"]
    cli("approve", "r", "b", "--args", '{"command": "git status"}')
    assert resume(agent, state).final_output == "Done."
    assert seen == ["ls", "git status"]
    ledger.close()


def test_a_tool_that_cannot_be_gated_is_refused(sdk):
    with pytest.raises(tallystick.UsageError, match="LocalShellTool"):
        gated(Agent("coder", tools=[agents.LocalShellTool(print)]), sdk().run())


def test_without_the_adapter_a_swallowed_wait_delivers_nothing(cli, sdk, tools):
    def refund(context: RunContextWrapper, n: int) -> str:
        return tools.refund(n=n)

    with sdk().run("r", wait=0) as run:
        model = ScriptedModel([calling("refund"), DONE])
        agent = Agent("clerk", model=model, tools=[function_tool(run.tool(refund))])
        assert run_agent(agent).final_output == "Done."
    assert field(cli.ledger, "action.proposed", "args") == [{"n": 1}]
    assert (run.status().state, len(run.status().requests)) == ("running", 1)
