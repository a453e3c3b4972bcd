"""Runs Debian's Slurm, with accounting, in a scratch folder: for the tests, or to try a campaign.

Slurm's daemons listen on every address, so they get a network namespace that has only loopback.
The commands in the cluster's `bin` enter it. That needs root.
"""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

PACKAGES = "slurmctld slurmd slurmdbd slurm-client munge mariadb-server iproute2"
COMMANDS = ("sbatch", "squeue", "sacct", "sstat", "scancel", "scontrol", "sinfo", "sacctmgr")
START_SECONDS = 240

_SLURM_CONF = """\
ClusterName=scratch
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MessageTimeout=30
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.sock
AccountingStorageTRES=gres/gpu
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:2
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
"""
_SLURMDBD_CONF = """\
DbdHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
# Slurm only counts GPUs and hands them out, so any device can stand for one.
_GRES_CONF = "Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n"


def _program(name: str) -> str | None:
    path = f"{os.environ['PATH']}:/usr/sbin"
    return shutil.which(name, path=path) or shutil.which(f"{name}-wlm", path=path)


def lacking() -> str | None:
    """What this machine needs before it can run a cluster."""
    daemons = ("munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd")
    if not all(map(_program, (*daemons, *COMMANDS, "ip", "unshare", "nsenter"))):
        return f"Debian's packages {PACKAGES}"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True, check=False).returncode:
        return "root, with the right to make a network namespace"
    return None


class Cluster:
    """One node with 8 CPUs and 2 GPUs. A job in the partition `urgent` preempts those in `main`."""

    def __enter__(self) -> "Cluster":
        with ExitStack() as self._stack:
            # Not a folder of the caller's, because the path of a socket must be short.
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory("-slurm")))
            self.bin = self.folder / "bin"
            self._daemons: dict[str, subprocess.Popen[bytes]] = {}
            self._enter: list[str] = []
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __call__(self, command: str, *words: object) -> str:
        """What one of Slurm's commands prints."""
        words = (self.bin / command, *words)
        return subprocess.check_output(list(map(str, words)), text=True, cwd=self.folder).strip()

    def _start(self) -> None:
        folder = self.folder
        self._make_network()
        self._configure()
        munge = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        files = [f"--{option}={folder}/munge.{suffix}" for option, suffix in munge.items()]
        self._spawn("munged", "--foreground", "--force", *files)
        self._spawn(
            "mariadbd",
            *("--no-defaults", "--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1"),
            *(f"--datadir={folder}/database", f"--socket={folder}/database.sock"),
            *("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"),
            "--debug-no-sync",
        )
        self._await(lambda: "ready for connections" in self._log("mariadbd").read_text())
        self._spawn("slurmdbd", "-D")
        self._await(lambda: self._answer("sacctmgr", "--noheader", "list", "cluster") is not None)
        self._spawn("slurmctld", "-D")
        self._spawn("slurmd", "-D", "-N", "localhost")
        self._await(lambda: self._answer("sinfo", "--noheader", "--format=%t") == "idle")

    def _make_network(self) -> None:
        # With no address but 127.0.0.1, the resolver takes the machine to have no IPv4.
        ip = _program("ip")
        script = f"{ip} link set lo up && {ip} address add 127.0.0.2/8 dev lo && echo up && read _"
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._stack.enter_context(holder)
        if not (holder.stdout and holder.stdout.readline()):
            raise RuntimeError("cannot make a network namespace")
        self.network = Path(f"/proc/{holder.pid}/ns/net")
        conf = f"SLURM_CONF={self.folder}/slurm.conf"
        self._enter = ["nsenter", f"--net={self.network}", "env", conf]
        self._stack.callback(self._kill_all)

    def _configure(self) -> None:
        for name in ("bin", "state", "spool", "database"):
            (self.folder / name).mkdir()
        files = {
            "slurm.conf": _SLURM_CONF.format(folder=self.folder),
            "slurmdbd.conf": _SLURMDBD_CONF.format(folder=self.folder),
            "gres.conf": _GRES_CONF,
            "munge.key": secrets.token_hex(64),
        }
        for name, text in files.items():
            (self.folder / name).touch(mode=0o600)
            (self.folder / name).write_text(text)
        for name in COMMANDS:
            (self.bin / name).touch(mode=0o700)
            (self.bin / name).write_text(
                f'#!/bin/sh\nexec {" ".join(self._enter)} {_program(name)} "$@"\n'
            )

    def _log(self, daemon: str) -> Path:
        return self.folder / f"{daemon}.log"

    def _spawn(self, daemon: str, *words: str) -> None:
        with self._log(daemon).open("wb") as log:
            self._daemons[daemon] = subprocess.Popen(
                [*self._enter, str(_program(daemon)), *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
            )

    def _answer(self, command: str, *words: str) -> str | None:
        done = subprocess.run(
            [self.bin / command, *words], capture_output=True, text=True, check=False
        )
        return None if done.returncode else done.stdout.strip()

    def _await(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            died = any(process.poll() is not None for process in self._daemons.values())
            if died or time.monotonic() > deadline:
                logs = (f"{name}:\n{self._log(name).read_text()[-1500:]}" for name in self._daemons)
                raise RuntimeError("\n".join(["Slurm did not start.", *logs]))
            time.sleep(0.3)

    def _kill_all(self) -> None:
        """Jobs leave their daemon, and are known by the cluster's own namespace."""
        ours = self.network.readlink()
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == ours:
                    process.kill()
        for daemon in self._daemons.values():
            daemon.wait()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if lack := lacking():
        sys.exit(f"Slurm needs {lack}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), Cluster() as cluster:
            print(f"Slurm is up. To use it: export PATH={cluster.bin}:$PATH", flush=True)
            signal.pause()
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
