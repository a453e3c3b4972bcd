import subprocess
import sys

from tests.support import event

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)
HOOKS = """
import schemathesis

@schemathesis.serializer("application/x-ndjson")
def lines(context, value):
    return str(value).encode(errors="surrogatepass")
"""
# Names that exist, some of the time, so that the search gets past 404.
CONFIG = """
hooks = "hooks"
[dictionaries.fleets]
values = ["default"]
[dictionaries.runs]
values = ["r"]
[parameters]
"query.fleet" = { dictionary = "fleets", probability = 0.7 }
"query.run" = { dictionary = "runs", probability = 0.7 }
"query.id" = { dictionary = "runs", probability = 0.7 }
"query.ticket" = { dictionary = "runs", probability = 0.7 }
"""


def test_schemathesis_finds_no_server_error_and_no_reply_that_is_not_described(site, tmp_path):
    site.post([event("action.proposed", id="r", action="a", tool="refund")])
    operations = sum(map(len, site.get("/openapi.json")["paths"].values()))
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    result = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {site.token('fuzzer', 'admin')}"),
            *("--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "12"),
            *("--seed", "1", "--suppress-health-check", "all", "--request-timeout", "120"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"Tested: {operations}" in result.stdout, result.stdout
    site.local("verify")
