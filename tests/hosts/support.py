"""The real Claude Code and Codex, each with a fresh home, a dummy key and a scripted model.

    host = Codex(tmp_path)
    hooked(host, server)
    session = host.run("Tidy up", [host.shell("ls"), "Done."])

A session takes a second or two of CPU, so let each serve several assertions.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tallystick.hooks.scripted_model import ScriptedModel, ToolCall
from tests.support import TALLYSTICK, Cli, require
from tools import agent_hosts

INPUT_TOKENS, OUTPUT_TOKENS = 10_000, 1_000
"""Of every reply."""


@dataclass
class Session:
    code: int
    out: str
    err: str
    requests: list
    """What the host sent to the model, in order."""

    @property
    def told(self):
        """All that the model was told, as one text."""
        return json.dumps(
            [request.get("messages") or request["input"] for request in self.requests]
        )


def hooked(host, server, *options):
    """Installs the hook for the host's user, and has Codex trust it. Gives the settings file."""
    trust = ["--trust"] if host.name == "codex" else []
    with mock.patch.dict(os.environ, host.env, clear=True), chdir(host.project):
        Cli(server.url)("hook", "install", host.name, "--user", *trust, *options)
    return host.config / ("hooks.json" if trust else "settings.json")


@contextmanager
def background(work):
    """Runs `work`, such as a reviewer's, while a session does."""
    with ThreadPoolExecutor() as threads:
        done = threads.submit(work)
        yield
        done.result()


class Host:
    """`project` is where it works, `config` its own folder, and `env` its whole environment."""

    def __init__(self, folder):
        require(agent_hosts.READY.exists(), "the agent hosts: python tools/agent_hosts.py")
        self.project, self.home, self.config = (folder / n for n in ("project", "user", "config"))
        for made in (self.project, self.home, self.config, folder / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        path = [str(agent_hosts.BIN), str(Path(sys.executable).parent), os.environ["PATH"]]
        self.env = {
            "PATH": os.pathsep.join(path),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "TALLYSTICK_HOME": os.environ["TALLYSTICK_HOME"],
        }

    def execute(self, *command):
        """Any command, in the host's project and environment."""
        return subprocess.run(
            [*map(str, command)],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def tallystick(self, ledger, *words, code=0):
        done = self.execute(*TALLYSTICK, "--ledger", ledger, *words)
        assert done.returncode == code, done
        return done

    def install(self, url, *options):
        return self.tallystick(url, "hook", "install", self.name, *options)

    @contextmanager
    def scripted(self, scripts):
        """Points the host at a model that plays these scripts."""
        with ScriptedModel(scripts, INPUT_TOKENS, OUTPUT_TOKENS) as model:
            self.point_at(model.url)
            yield model

    def run(self, task, steps, *options, others=None, under=()):
        """`others` has the scripts of subagents, and `under` goes before the host's command."""
        with self.scripted({task: steps, **(others or {})}) as model:
            done = self.execute(*under, *self.command(task, *options))
        return Session(done.returncode, done.stdout, done.stderr, model.requests)


class ClaudeCode(Host):
    name = "claude-code"
    usd_a_reply = 0.045

    def __init__(self, folder, model="claude-sonnet-4-6"):
        super().__init__(folder)
        self.logs = self.config / "projects"
        self.env |= {
            "CLAUDE_CONFIG_DIR": str(self.config),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_MODEL": model,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }

    def point_at(self, url):
        self.env["ANTHROPIC_BASE_URL"] = url

    def command(self, task, *options):
        return ["claude", "-p", task, "--allowedTools", "Bash,Write,Edit,Agent,Monitor", *options]

    def shell(self, command, **more):
        return ToolCall("Bash", {"command": command, **more})

    def delegate(self, task, run_in_background=False):
        """The steps that hand a task to a subagent."""
        args = {"description": "Help", "prompt": task, "run_in_background": run_in_background}
        return [ToolCall("Agent", args)]


class Codex(Host):
    """Every model but `gpt-5.5` calls its tools from JavaScript, which is code mode."""

    name = "codex"
    usd_a_reply = 0.08

    def __init__(self, folder, model="gpt-5.5"):
        super().__init__(folder)
        self.logs, self.code_mode = self.config / "sessions", model != "gpt-5.5"
        self.env |= {"CODEX_HOME": str(self.config), "SCRIPTED_KEY": "dummy"}
        self._url = "http://127.0.0.1:1"
        (self.config / "config.toml").write_text(
            f'model = "{model}"\n'
            'model_provider = "scripted"\n'
            "check_for_update_on_startup = false\n"
            "[analytics]\nenabled = false\n"
            "[features]\nplugins = false\napps = false\n"
            f'[projects."{self.project}"]\ntrust_level = "trusted"\n'
            "[model_providers.scripted]\n"
            'name = "scripted"\nwire_api = "responses"\nenv_key = "SCRIPTED_KEY"\n'
            "request_max_retries = 0\nstream_max_retries = 0\n"
            f'base_url = "{self._url}/v1"\n'
        )

    def point_at(self, url):
        path = self.config / "config.toml"
        path.write_text(path.read_text().replace(f'"{self._url}/v1"', f'"{url}/v1"'))
        self._url = url

    def command(self, task, *options):
        unfenced = ["-s", "danger-full-access", "--skip-git-repo-check"]
        return ["codex", "exec", *unfenced, *options, task]

    def shell(self, command, **more):
        return self.call("exec_command", {"cmd": command, **more})

    def patch(self, body):
        return self.call("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch")

    def delegate(self, task):
        spawn = ToolCall(
            "spawn_agent", {"task_name": "help", "message": task}, None, "collaboration"
        )
        return [spawn, ToolCall("wait_agent", {"timeout_ms": 120_000}, None, "collaboration")]

    def call(self, tool, args):
        if self.code_mode:
            return ToolCall("exec", f"text(await tools.{tool}({json.dumps(args)}))")
        return ToolCall(tool, args)
