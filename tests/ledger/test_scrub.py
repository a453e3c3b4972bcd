import subprocess
from base64 import b64encode

import pytest

from tallystick.ledger.json import dump_json
from tallystick.ledger.scrub import MASK, may_hold_secret, scrub
from tallystick.ledger.secrets.issued import TOKENS
from tallystick.ledger.secrets.placed import PLACES
from tests.ledger.secret_shapes import BODY, KEY_LINES, KEYS, PLAIN, SHAPES


def test_a_secret_is_masked_whole_wherever_it_lies():
    for template, secret in SHAPES:
        text = template.format(secret)
        masked = template.format(MASK).replace("theme=dark", f"theme={MASK}")
        assert may_hold_secret(dump_json(text))
        assert scrub([{"nested": text}, {text: 1}]) == [{"nested": masked}, {masked: 1}]
        assert scrub({"args": {"command": text}}) == {"args": {"command": masked}}
        assert scrub(masked) == masked


def test_every_marker_has_a_pattern_that_works():
    """A pattern is compiled only when its marker is first met."""
    markers = [*TOKENS, *(marker for place in PLACES for marker in place.markers)]
    assert [scrub(f"{marker} !") for marker in markers] == [f"{marker} !" for marker in markers]


def test_a_discord_token_is_masked_whatever_its_bots_number():
    for start in range(1000, 10000, 7):
        number = f"{start}{'8' * (13 + start % 3)}"
        token = f"{b64encode(number.encode()).decode().rstrip('=')}.G{BODY[:5]}.{BODY[:38]}"
        assert scrub(f"client.run('{token}')") == f"client.run('{MASK}')"
    code = "IndexOutOfBoundsExceptionHandler.create.withTheDefaultSettingsOfThisContext"
    assert scrub(code) == code


@pytest.mark.parametrize("text", KEYS, ids=range(len(KEYS)))
def test_a_private_key_is_masked_however_it_is_printed(text):
    for masked in (scrub(f"before\n{text}\nafter"), scrub(f"before {text} after", runnable=True)):
        assert not [line for line in KEY_LINES if line[:8] in masked or line[-8:] in masked]
        assert masked.startswith("before")
        assert masked.endswith("after")


@pytest.mark.parametrize(
    "value",
    [
        {"command": ["mysql", "-u", "root", f"-p{PLAIN}"]},
        ["login", "--password", PLAIN],
        [["Authorization", PLAIN]],
        [{"name": "DB_PASS", "value": PLAIN}],
        {"env": {"MAPS_KEY": BODY, "DB_PASS": PLAIN}},
    ],
)
def test_a_secret_is_masked_by_what_stands_beside_it_in_json(value):
    assert scrub(value) != value
    assert repr(scrub(value)) == repr(value).replace(PLAIN, MASK).replace(BODY, MASK)


@pytest.mark.parametrize("command", ["DB_PASS=reboot; $DB_PASS", "echo reboot | sudo -S sh"])
def test_a_program_is_not_masked_for_being_dressed_as_a_password(command):
    assert scrub(command, runnable=True) == command


def test_members_whose_names_are_secrets_are_all_kept():
    assert list(scrub({f"ghp_{BODY}{n}": n for n in range(3)}).values()) == [0, 1, 2]


@pytest.mark.parametrize(
    "command",
    [
        'env "password="a1 touch ran ""',
        'echo "password="abc1&touch ran&wait "$!"',
        'eval password="abc1; touch ran"',
        "sh -c password='abc1 touch ran'",
        'password="touch ran"; $password',
        'password="abc1$(touch ran)"',
        'password="abc1`touch ran`"',
        "DB_PASS=abc1;touch ran",
        "DB_PASS= touch ran",
        "env -u --password touch ran",
        "env DB_PASS=abc1${IFS}touch ran",
        ": # it's\nenv 'password='a1 touch ran ''",
        "echo postgres://a:b&touch ran&wait $! #@db",
        "echo Cookie: a=b; touch ran",
        "echo Authorization: Bearer\ntouch ran",
        "echo mysql -p\ntouch ran",
        f"echo -----BEGIN PRIVATE KEY----- {BODY}\ntouch ran\necho -----END PRIVATE KEY-----",
    ],
)
def test_masking_hides_nothing_that_a_shell_runs(command, tmp_path):
    subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, check=False)
    assert (tmp_path / "ran").exists()
    assert "touch ran" in scrub({"args": {"command": command}})["args"]["command"]


@pytest.mark.parametrize("name", ["password", "X-Api-Key", "auth_token", "Authorization", "Cookie"])
def test_a_value_is_masked_by_the_name_of_its_field(name):
    assert may_hold_secret(dump_json({name: "plain old words"}))
    assert scrub({name: "plain old words", "other": "plain"}) == {name: MASK, "other": "plain"}


@pytest.mark.parametrize(
    "value",
    [
        "token = self.next_token()",
        "task-list-of-things-to-be-done-today sk-learn-is-a-library-for-python",
        "https://example.org:8080/path",
        "PASSWORD=$(rm -rf build)",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        {"max_tokens": 100, "key": "colour", "token": "USDC", "page_token": "abcdefgh12345678"},
        "grep -- -----BEGIN PRIVATE KEY----- /srv\nrm -rf /srv/data\ngit push --force",
        'echo "password=" ; rm -rf data ; echo ""',
        '{"url":"https://example.com","email":"bob@example.com"}',
        "secret = base64.b64decode(x); token = tokens_v2.next()",
        "mkdir -p build; ssh -p 2222 host; docker run -p 80:80 -u 1000:1000 x; mysql -p shop",
        "https://example.org:8443/@scope/name PWD=/home/me tests_pass=True",
        "def login(password: str, key=len): return f(password=password, token=self.token)",
        "rm -rf --token /srv/data1 --password ./files2",
        {"FAIL_TO_PASS": "test_a", "cache_key": BODY, "password": "${PASSWORD}"},
        "NAME_PAT=[a-z]+ salt=None; the key is test_something_rather_long_2",
        "x = s.convertToBase64Encoding1",
        "SORT_KEY=created_at max_token=1000000 TOKEN=$FROM_THE_VAULT",
    ],
)
def test_ordinary_text_and_commands_are_left_alone(value):
    assert scrub(value) == value


def test_a_token_in_the_place_of_a_urls_user_is_masked():
    assert BODY not in scrub(f"https://{BODY}:x-oauth-basic@example.org/r.git")
