"""The worker: finds or starts a ledger, and serves it until it is stopped."""

import gc
import logging
import threading
import time
from contextlib import closing
from typing import Any

from kafka.errors import AuthorizationError

from tallystick.ledger.errors import UsageError
from tallystick.ledger.json import MAX_EVENT_BYTES
from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster
from tallystick.streams.kafka.housekeeping import Housekeeper
from tallystick.streams.kafka.identity import (
    Identity,
    claim_topics,
    keep_keys,
    keys_path,
    read_identity,
    usual_partitions,
)
from tallystick.streams.kafka.topics import prepare_topics, room, room_for_event, weak_replication
from tallystick.streams.kafka.waiting import RETRY_SECONDS, TRANSIENT_ERRORS

_log = logging.getLogger("tallystick.worker")


def serve(url: str, stop: threading.Event, partitions: int | None = None) -> None:
    """Outlasts any fault of the cluster, once it has reached it."""
    cluster = Cluster.parse(url)
    with cluster.explained():
        identity = _reach(cluster, partitions, stop)
        if identity is None:
            return
        keys = identity.keys()
        _log.info("serving %s with the keys in %s", url, keys_path(identity.ledger_id))
        # Only now, because it loads the detectors, and a client may be waiting for the ledger.
        from tallystick.streams.kafka.session import Session

        gc.freeze()
        with closing(Housekeeper(cluster, identity)) as housekeeper:
            while not stop.is_set():
                try:
                    with closing(Session(cluster, identity, keys, housekeeper)) as session:
                        while not stop.is_set():
                            session.turn()
                        session.finish()
                except AuthorizationError:
                    raise
                except TRANSIENT_ERRORS as error:
                    _log.warning("joining the group again: %s", error)
                    stop.wait(RETRY_SECONDS)


def _reach(cluster: Cluster, partitions: int | None, stop: threading.Event) -> Identity | None:
    """The broker may be starting too."""
    deadline = time.monotonic() + cluster.wait_seconds
    while not stop.is_set():
        try:
            with cluster.admin(REQUEST_SECONDS) as admin:
                cluster.learn_brokers(admin)
                return _establish(cluster, admin, partitions)
        except AuthorizationError:
            raise
        except TRANSIENT_ERRORS as error:
            if time.monotonic() > deadline:
                raise
            _log.warning("%s; trying again", error)
            stop.wait(RETRY_SECONDS)
    return None


def _establish(cluster: Cluster, admin: Any, partitions: int | None) -> Identity:
    identity = read_identity(cluster, admin)
    if identity is None:
        keys = LedgerKeys.generate()
        keep_keys(keys)
        claim = Identity.new(keys, partitions or usual_partitions(cluster, admin), "open")
        identity = claim_topics(cluster, admin, claim)
        if identity.instance != claim.instance:
            keys_path(keys.ledger_id).unlink()
    identity.require_open(cluster)
    if partitions not in (None, identity.partitions):
        raise UsageError(
            f"{cluster.url} has {identity.partitions} partitions; "
            "for another number, `tallystick copy` it to a new name"
        )
    prepare_topics(cluster, admin, identity.partitions, new=False)
    for warning in weak_replication(cluster, admin):
        _log.warning("%s", warning)
    if (largest := room_for_event(room(cluster, admin))) < MAX_EVENT_BYTES:
        _log.warning("the topics' max.message.bytes limits an event to %s bytes", f"{largest:,}")
    return identity
