"""The options that `run`, `campaign` and `bisect` share, named as `open_supervisor` takes them."""

from tallystick.cli.options import Decorator, file_option, flag, name, option, together


def policy_options(about: str = "put this policy in force") -> Decorator:
    trust = "accept the commands in the ledger's policy, or a policy file that a job changed"
    return together(
        option("--fleet", type=name, default="default", help="the run's fleet"),
        file_option("--policy", "file", help=about),
        flag("--trust", help=trust),
    )
