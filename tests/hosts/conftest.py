import pytest

from tests.hosts.support import ClaudeCode, Codex

HOSTS = {
    "claude-code": ClaudeCode,
    "codex": Codex,
    "code-mode": lambda folder: Codex(folder, model="gpt-5.6-sol"),
}


@pytest.fixture(params=HOSTS)
def host(request, tmp_path):
    """Each host in turn, with no hook. `parametrize("host", [...], indirect=True)` picks some."""
    return HOSTS[request.param](tmp_path)
