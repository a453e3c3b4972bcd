"""A campaign of five toy jobs, run without supervision and then with it.

Unsupervised, a job counts as delivered if it exits 0 and the unit tests pass. What is delivered
is judged against the pendulum's exact solution, which no check uses.
"""

import argparse
import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy
from scipy.special import ellipj

HERE = Path(__file__).resolve().parent
TOLERANCE = 2e-3
PYTEST = '"$PYTHON" -m pytest -q'
TALLYSTICK = [sys.executable, "-m", "tallystick"]
CAMPAIGN = ["campaign", HERE / "campaign.toml", "--policy", HERE / "policy.toml"]
CAMPAIGN += ["--fleet", "campaign", "--format", "json"]
SETTINGS = {"PYTHON": sys.executable, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
ENV = os.environ | SETTINGS


def exact_angle(start, seconds):
    modulus = numpy.sin(start / 2)
    _, cn, dn, _ = ellipj(seconds, modulus**2)
    return 2 * numpy.arcsin(modulus * cn / dn)


def judge(tree):
    """The results that the job wrote, and the code that it leaves for the next."""
    advance = runpy.run_path(str(tree / "pendulum/integrator.py"))["advance"]
    errors = [advance(1.5, 0.0, 20, 0.001)[0] - exact_angle(1.5, 20)]
    if (tree / "results").exists():
        times, angles = numpy.loadtxt(tree / "results/angles.csv", delimiter=",", unpack=True)
        errors += list(angles - exact_angle(1.0, times))
    return "right" if max(map(abs, errors)) <= TOLERANCE else "WRONG"


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def alone(folder):
    delivered = {}
    for job in tomllib.loads((HERE / "campaign.toml").read_text())["jobs"]:
        tree = shutil.copytree(HERE / "project", folder / job["name"])
        command = f"{job['command']} && {PYTEST}"
        done = subprocess.run(command, shell=True, cwd=tree, env=ENV, capture_output=True)
        delivered[job["name"]] = "none" if done.returncode else judge(tree)
    return delivered


def make_project(folder):
    shutil.copytree(HERE / "project", folder)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def judge_campaign(project, rows):
    jobs = project / "pendulum.jobs"
    return {
        row["job"]: judge(jobs / row["job"] / "tree") if row["outcome"] == "delivered" else "none"
        for row in rows
    }


def supervised(project, ledger):
    command = [*TALLYSTICK, "--ledger", ledger, *CAMPAIGN]
    done = subprocess.run(command, cwd=project, env=ENV, stdout=subprocess.PIPE)
    if not done.stdout:
        sys.exit(done.returncode)
    return judge_campaign(project, json.loads(done.stdout))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ledger", type=Path, metavar="FOLDER", help="default: a temporary one")
    given = parser.parse_args().ledger
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), cpu_seconds()
        ledger = (given or folder / "ledger").resolve()
        without, between = alone(folder), cpu_seconds()
        under, ended = supervised(make_project(folder / "project"), ledger), cpu_seconds()
        query = "SELECT purpose, sum(cpu_seconds) FROM spend WHERE fleet = 'campaign' GROUP BY 1"
        spend = subprocess.check_output(
            [*TALLYSTICK, "--ledger", ledger, "sql", query, "--format", "json"]
        )
    print(f"\n{'delivered':<16}{'alone':<8}supervised")
    for job, result in without.items():
        print(f"{job:<16}{result:<8}{under[job]}")
    parts = sorted("{} {:.1f}".format(*row.values()) for row in json.loads(spend))
    print(f"{'CPU seconds':<16}{between - began:<8.1f}{ended - between:.1f} ({', '.join(parts)})")


if __name__ == "__main__":
    main()
