import asyncio
import runpy

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

import tallystick
from tallystick.langgraph import AsyncGate, Gate
from tests.support import ROOT

CONFIG = {"configurable": {"thread_id": "r"}}


def graph_of(tools, **wrapper):
    def look(n: int) -> str:
        """Look."""
        return tools.look(n=n)

    def refund(n: int) -> str:
        """Refund."""
        return tools.refund(n=n)

    graph = StateGraph(MessagesState)
    graph.add_node("tools", ToolNode([look, refund], **wrapper))
    graph.add_edge(START, "tools")
    return graph.compile(checkpointer=InMemorySaver())


def calling(*names, n=1):
    calls = [{"id": name, "name": name, "args": {"n": n}} for name in names]
    return {"messages": [AIMessage("It is owed.", tool_calls=calls)]}


def test_only_the_ledger_approves_and_a_node_that_restarts_repeats_nothing(cli, sdk, tools):
    gate = Gate(sdk())
    graph = graph_of(tools, wrap_tool_call=gate)
    [pause] = graph.invoke(calling("look", "refund"), CONFIG)["__interrupt__"]
    assert (pause.value["action"], gate.ready("r")) == ("refund", False)
    assert "__interrupt__" in graph.invoke(Command(resume="approved"), CONFIG)
    assert "It is owed." in cli("inbox").out
    cli("approve", "r", "refund")
    assert gate.ready("r")
    messages = graph.invoke(None, CONFIG)["messages"]
    assert [message.text for message in messages[1:]] == ["seen", "paid"]
    assert [name for name, _ in tools] == ["look", "refund"]


def test_an_async_graph_tells_the_model_of_a_rejection(cli, policy, tools):
    async def main():
        async with tallystick.AsyncLedger(cli.ledger, policy=policy()) as ledger:
            gate = AsyncGate(ledger)
            graph = graph_of(tools, awrap_tool_call=gate)
            await graph.ainvoke(calling("look", "refund"), CONFIG)
            assert not await gate.ready("r")
            cli("reject", "r", "refund")
            return (await graph.ainvoke(None, CONFIG))["messages"]

    *_, seen, refused = asyncio.run(main())
    assert (seen.text, refused.status) == ("seen", "error")
    assert "a reviewer rejected it" in refused.text
    assert len(tools) == 1


def test_the_example_is_killed_and_repeats_no_effect(tmp_path, monkeypatch):
    example = ROOT / "examples" / "langgraph_approvals"
    monkeypatch.syspath_prepend(example)
    experiment = runpy.run_path(str(example / "experiment.py"))["experiment"]
    with tallystick.Ledger(tmp_path / "ledger", fleet="support", role="reviewer") as ledger:
        figures = {name: str(figure) for name, figure in experiment(tmp_path, ledger).items()}
    assert figures.items() >= {
        ("tasks delivered", "20"),
        ("waiting when killed", "20, on 2 workers"),
        ("requests", "20"),
        ("refunds paid", "15 of 30 USD, 2 of 20 USD"),
        ("repeated effects", "0"),
        ("rejected calls that ran", "0"),
        ("changed calls that ran", "0"),
    }


def test_a_model_that_reuses_a_call_id_gets_a_new_result(sdk, tools):
    graph = graph_of(tools, wrap_tool_call=Gate(sdk()))
    graph.invoke(calling("look"), CONFIG)
    graph.invoke(calling("look", n=2), CONFIG)
    assert tools == [("look", {"n": 1}), ("look", {"n": 2})]


def test_a_node_that_handles_errors_still_pauses(sdk, tools):
    graph = graph_of(tools, wrap_tool_call=Gate(sdk()), handle_tool_errors=True)
    assert "__interrupt__" in graph.invoke(calling("refund"), CONFIG)
