"""Which runs call for a look, for the Fleet page and the digest alike."""

from tallystick.queries.engine import read_sql


def over_night(sql: str) -> str:
    """`sql`, which may read `night`. That takes `$fleets`, `$since` and the default `$high_up`."""
    return f"WITH night AS ({read_sql('night')}) FROM ({sql})"
