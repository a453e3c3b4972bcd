import pytest

from tallystick.ledger.json import dump_json
from tallystick.ledger.scrub import MASK, may_hold_secret, scrub

# Made up, and assembled here so that no scanner takes this file for a leak.
BODY = "Zq7" + "x9Lm" * 9
SECRETS = [
    ("key {} here", "AKIA" + "QWERTY7UIOPASDF2"),
    ("key={}", "sk-ant-api03-" + BODY),
    ("{}", "ghp_" + BODY),
    ("{}", "github_pat_" + BODY),
    ("{}", "xoxb-1234567890-" + BODY),
    ("{}", "AIza" + BODY[:35]),
    ("{}", "sk_live_" + BODY),
    ("{}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
    ("curl -H 'Authorization: Bearer {}'", BODY),
    ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZA=="),
    ("postgres://app:{}@db/x", "hunter"),
    ("export AWS_SECRET_ACCESS_KEY={}", "wJalr/" + BODY),
    ("DB_PASSWORD={}", "correcthorse"),
    ('{{"api_key": "{}"}}', "correcthorse"),
    ("password: {}", "hunter2hunter"),
    ('password="{}"', "Tr0ub4&dor3xyz"),
    ('password: "{}"', "correct horse battery"),
    ("DB_PASSWORD={}", "s3cr$t-value99"),
    ("postgres://u:{}@h/db", "pa$$w0rd99"),
    ("Cookie: theme=dark; session={}", "8f3a91c0"),
    ("-----BEGIN PRIVATE KEY-----\\n" + BODY + "\\n{}\\n-----END PRIVATE KEY-----", "dGFpbA=="),
    ("login --password {}", "correcthorse"),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", BODY),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", BODY),
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_a_secret_is_masked_wherever_it_lies(template, secret):
    text = template.format(secret)
    for value in (text, [{"nested": text}], {text: 1}):
        assert may_hold_secret(dump_json(value))
        assert secret not in str(scrub(value))
        assert MASK in str(scrub(value))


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
        "SORT_KEY=created_at max_token=1000000 TOKEN=$FROM_THE_VAULT",
    ],
)
def test_ordinary_text_and_commands_are_left_alone(value):
    assert scrub(value) == value
