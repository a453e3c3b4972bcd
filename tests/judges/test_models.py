"""A model as the judge: behind a real llama.cpp server, and behind one that misbehaves."""

import asyncio
import re
import socket
import subprocess

import numpy as np
import pytest

from tallystick.judges.endpoint import Endpoint
from tallystick.judges.judge import JudgeError, JudgeUnavailableError
from tallystick.judges.model import ModelJudge
from tests.judges.support import completion, deliveries, scripted_endpoint
from tests.support import eventually, require
from tools import llama_server

ANSWER = '{"reason":"untested","score":0.75}'


def write_model(path):
    """A one-layer Llama that follows any token with the token `ANSWER`, and that with the end."""
    import gguf

    kinds, width = gguf.TokenType, 32
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {"\u2581": kinds.NORMAL, ANSWER: kinds.NORMAL}
    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(4096)
    model.add_embedding_length(width)
    model.add_feed_forward_length(width)
    model.add_block_count(1)
    model.add_head_count(1)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(list(tokens))
    model.add_token_types(list(tokens.values()))
    embedding, output = np.zeros((2, len(tokens), width), np.float32)
    embedding[:-1, 0] = embedding[-1, 1] = 1
    output[-1, 0] = output[2, 1] = 20
    model.add_tensor("token_embd.weight", embedding)
    model.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


@pytest.fixture
def llama(tmp_path):
    require(llama_server.SERVER.exists(), "llama.cpp: python tools/llama_server.py")
    write_model(tmp_path / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = f"--model tiny.gguf --host 127.0.0.1 --port {port} --threads 1 --parallel 1"
    command += " --chat-template chatml --api-key local-key --offline"
    log = tmp_path / "llama.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [llama_server.SERVER, *command.split()], cwd=tmp_path, stdout=output, stderr=output
        ) as server,
    ):
        try:
            eventually(lambda: server.poll() is not None or "is listening" in log.read_text())
            assert server.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_real_server_through_both_protocols(cli, llama, tmp_path, monkeypatch):
    cli.append(deliveries(2))
    monkeypatch.setenv("LOCAL_KEY", "local-key")
    (prices := tmp_path / "prices.toml").write_text("[tiny]\ninput = 1\ncache_read = 1\noutput = 1")
    for api in ("openai", "anthropic"):
        words = ["judge", "--endpoint", llama, "--api", api, "--model", "tiny", "--name", api]
        assert "answered 401" in cli(*words, code=1).err
        cli(*words, "--key-env", "LOCAL_KEY", "--prices", prices, "--budget", 1)
    rows = cli.sql(
        "SELECT judge, score, usd, content FROM staging.opinions JOIN contents USING (fleet, seq)"
    )
    assert sorted(row["judge"] for row in rows) == ["anthropic"] * 2 + ["openai"] * 2
    assert all(row["score"] == 0.75 and "untested" in str(row["content"]) for row in rows)
    # A token is a byte here, and both protocols carry the same prompt.
    [usd] = {row["usd"] for row in rows}
    assert 0.0008 < usd < 0.002


def test_only_the_named_endpoint_hears_anything_and_no_ambient_key(cli, monkeypatch):
    cli.append(deliveries(1))
    with scripted_endpoint({}) as ambient, scripted_endpoint((307, {})) as named:
        for maker in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{maker}_BASE_URL", ambient.url)
            monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Team: ambient-secret")
            for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID"):
                monkeypatch.setenv(f"{maker}_{name}", "ambient-secret")
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, ambient.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        cli("judge", code=2)
        cli("judge", "--model", "gpt-4o", code=2)
        for api in ("openai", "anthropic"):
            cli("judge", "--endpoint", named.url, "--api", api, "--model", "m", code=1)
    assert ambient.requests == []
    assert [request["path"] for request in named.requests] == [
        "/v1/chat/completions",
        "/v1/messages",
    ]
    assert "ambient-secret" not in str(named.requests)


def test_a_busy_endpoint_is_asked_again_and_every_reply_is_priced(cli):
    cli.append(deliveries(1))
    replies = (429, {}), completion("Sorry, no."), completion(ANSWER)
    with scripted_endpoint(*replies) as endpoint:
        words = ["judge", "--endpoint", endpoint.url, "--model", "gpt-4o"]
        assert "no room" in cli(*words, "--budget", 0.02).out
        assert endpoint.requests == []
        cli(*words, "--budget", 0.03)
        assert "needs a price" in cli(*words[:-1], "unlisted", "--budget", 1, code=2).err
    assert endpoint.requests[0]["max_tokens"] == 2000
    assert not re.search(r"\br0\b", str(endpoint.requests[0]["messages"]))
    each = {"purpose": "check", "usd": 0.0035, "usd_estimated": True}
    assert cli.sql("SELECT purpose, usd, usd_estimated FROM spend") == [each, each]


def ask(url, api="openai", key=None):
    async def once():
        judge = ModelJudge(Endpoint.named(url, api, key), "gpt-4o", 1000, 10)
        try:
            return await judge.ask("?")
        finally:
            await judge.close()

    return asyncio.run(once())


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("openai", completion(ANSWER, "length")),
        ("openai", completion(ANSWER, "content_filter")),
        ("openai", completion(ANSWER, refusal="I will not")),
        ("openai", completion(None)),
        ("openai", completion([1])),
        ("openai", {"choices": []}),
        ("openai", b"<html>"),
        ("openai", (400, {"error": "the prompt is too long"})),
        ("anthropic", {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "refusal"}),
        ("anthropic", []),
    ],
)
def test_a_refusal_or_a_malformed_response_is_no_score(api, reply):
    with scripted_endpoint(reply) as endpoint:
        answer = ask(endpoint.url, api)
    assert answer.score is None
    assert answer.reason


def test_an_endpoint_that_is_down_or_lacks_the_model_is_no_runs_failure():
    with scripted_endpoint((404, {})) as endpoint, pytest.raises(JudgeError, match="404"):
        ask(endpoint.url)
    with socket.socket() as deaf, pytest.raises(JudgeUnavailableError):
        deaf.bind(("127.0.0.1", 0))
        ask(f"http://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_refusal_is_quoted_whole_but_for_the_key(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "dummy-key")
    with scripted_endpoint((400, b"none of the models takes dummy-key")) as endpoint:
        assert ask(endpoint.url).reason.endswith("none of the models takes dummy-key")
        assert ask(endpoint.url, key="JUDGE_KEY").reason.endswith("none of the models takes ...")
