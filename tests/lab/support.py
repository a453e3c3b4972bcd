from tallystick.lab.fleet import Job
from tallystick.lab.policies import Settings
from tallystick.lab.world import shipped_world


def world(**tables):
    return shipped_world("hopeful").changed(**tables)


def measured(**tables):
    """The measured world, with no signal to calibrate unless one is asked for."""
    return shipped_world().changed(signal={"auroc": 0.5}).changed(**tables)


def short(**tables):
    """A world whose runs are few events, with no signal to calibrate unless one is asked for."""
    return world(work={"stretch": 30}, signal={"auroc": 0.5}).changed(**tables)


def job(policy, of_world, runs, *, seed="test", tilted=False, **settings):
    return Job(of_world, policy, Settings(**settings), seed, runs, tilted)


def extra_steps(report):
    return report.column("check") + report.column("fork") + report.column("rework")
