from tallystick.lab.fleet import Job
from tallystick.lab.policies import Settings
from tallystick.lab.world import default_world


def world(**tables):
    return default_world().changed(**tables)


def short(**tables):
    """A world whose runs are few events, with no signal to calibrate unless one is asked for."""
    return world(work={"stretch": 30}, signal={"auroc": 0.5}).changed(**tables)


def job(policy, of_world, runs, *, seed="test", tilted=False, **settings):
    return Job(of_world, policy, Settings(**settings), seed, runs, tilted)


def extra_steps(report):
    return report.column("check") + report.column("fork") + report.column("rework")
