"""Which files are private: by their name, their permissions or their content."""

import re
import subprocess
from collections.abc import Collection

from tallystick.ledger.scrub import scrub_text

BY_NAME, BY_MODE, BY_CONTENT = "its name", "its permissions", "a secret in it"

_NAMES = re.compile(
    r"""(?:^|/)(?:
        \.env(?:[._-][^/]*)? | [^/]+\.env | \.envrc | \.dev\.vars
      | [^/]+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfvars|tfstate(?:\.backup)?)
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | [._]netrc | kubeconfig
      | \.(?:npmrc|pypirc|pgpass|htpasswd|my\.cnf|git-credentials|vault-token|s3cfg|boto)
      | \.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt|csv))?
      | (?:client_secret|service[-_]account)[^/]*\.json
      | \.(?:ssh|aws|gnupg|kube|secrets)(?:/.*)?
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_READ_BY_OTHERS = 0o044


def has_private_name(path: str) -> bool:
    return bool(_NAMES.search(path)) and not path.endswith(_TEMPLATES)


def holds_secret(content: bytes) -> bool:
    text = content.decode(errors="replace")
    return scrub_text(text) != text


def closed_by_habit(tracked_modes: Collection[int]) -> bool:
    """Whether this user's ordinary files are unreadable to others, as with a umask of 077."""
    # Python can read the umask only by setting it, which other threads would notice.
    umask = int(subprocess.check_output(["/bin/sh", "-c", "umask"]), 8)
    closed = sum(not mode & _READ_BY_OTHERS for mode in tracked_modes)
    return umask & _READ_BY_OTHERS == _READ_BY_OTHERS or closed > max(1, len(tracked_modes) / 2)


def has_private_mode(mode: int, *, habit: bool) -> bool:
    """Whether someone chose to keep others out. Under such a `habit`, only 400 shows a choice."""
    return not mode & _READ_BY_OTHERS and not (habit and mode & 0o200)
