import json

from tallystick.streams.kafka.batch import _scrubbed


def test_a_rejected_record_loses_the_secrets_that_an_accepted_one_would():
    sent = json.dumps({"type": "misspelt", "args": {"password": "p;ss(word1"}}).encode()
    assert json.loads(_scrubbed(sent)) == {"type": "misspelt", "args": {"password": "[secret]"}}


def test_any_other_is_kept_as_it_was_sent():
    for sent in (b'{"a":  1.50}', b"\xff not JSON"):
        assert _scrubbed(sent) == sent
