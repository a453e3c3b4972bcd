"""Runs the Dockerfile's own steps without a Docker engine, then uses what they built.

Each stage is an empty root folder, entered through a mount namespace of its own, so it needs root.
This machine's /usr and its plain Python, read-only, stand in for the base image.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

from pathspec import PathSpec

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = Path(sys.base_prefix)
ETC = ["alternatives", "ssl", "pip.conf", "hosts", "resolv.conf", "nsswitch.conf", "login.defs"]
TO_REACH_PACKAGES = ("PIP_INDEX_URL", "PIP_CERT", "SSL_CERT_FILE", "HTTPS_PROXY", "https_proxy")


class Stage:
    def __init__(self, root, image):
        version = f"python:{sys.version_info.major}.{sys.version_info.minor}-"
        if not image.startswith(version):
            sys.exit(f"this Python cannot stand in for {image}")
        self.root, self.user, self.folder = root, "root", "/"
        self.env = {"PATH": f"{PYTHON}/bin:/usr/sbin:/usr/bin"}
        self.entrypoint, self.command = [], []
        self.passed = {name: os.environ[name] for name in TO_REACH_PACKAGES if name in os.environ}
        self.mounts = [Path("/usr"), Path("/dev"), Path("/proc"), PYTHON]
        for folder in ("etc", "var/lib", "opt", "tmp", *self.mounts):
            self.path(folder).mkdir(parents=True, exist_ok=True)
        self.path("tmp").chmod(0o1777)
        for name in ("bin", "sbin", "lib", "lib64"):
            self.path(name).symlink_to(f"usr/{name}")
        self.path("etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        self.path("etc/group").write_text("root:x:0:\n")
        for source in [*(Path("/etc", name) for name in ETC), *map(Path, self.passed.values())]:
            if source.exists() and not self.path(source).exists():
                copy(source.resolve(), self.path(source))

    def path(self, name):
        return self.root / str(name).lstrip("/")

    def run(self, words, extra=None, **options):
        root = shlex.quote(str(self.root))
        mounts = [
            f"mount --rbind -o ro {shlex.quote(str(folder))} {shlex.quote(str(self.path(folder)))}"
            for folder in self.mounts
        ]
        env = [f"{name}={value}" for name, value in (self.env | (extra or {})).items()]
        inside = shlex.join(["/usr/bin/env", "-i", "-C", self.folder, *env, *words])
        script = " && ".join([*mounts, f"exec chroot --userspec {self.user} {root} {inside}"])
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script]
        return subprocess.run(command, check=True, text=True, **options)


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-aT", source, target], check=True)


def copy_context(target):
    """Docker's patterns are git's, but all start at the top."""
    lines = (CHECKOUT / ".dockerignore").read_text().splitlines()
    rooted = [f"!/{line[1:]}" if line.startswith("!") else f"/{line}" for line in lines]
    ignored = PathSpec.from_lines("gitignore", [p for p in rooted if not p.startswith("/#")])
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True)
    for name in ignored.match_files(tracked.split("\0")[:-1], negate=True):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(CHECKOUT / name, target / name, follow_symlinks=False)


def build(scratch):
    """The last stage. An instruction that this does not know is an error."""
    stages = {}
    for line in (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        print(line, flush=True)
        instruction, _, rest = line.partition(" ")
        match [instruction, *shlex.split(rest)]:
            case ["FROM", image, *named]:
                stage = Stage(scratch / str(len(stages)), image)
                stages[named[-1] if named else len(stages)] = stage
            case ["COPY", ".", target]:
                copy_context(stage.path(target))
            case ["COPY", origin, source, target] if origin.startswith("--from="):
                copy(stages[origin.removeprefix("--from=")].path(source), stage.path(target))
            case ["RUN", *_]:
                stage.run(["sh", "-c", rest], stage.passed | {"PIP_QUIET": "1"})
            case ["ENV", *pairs]:
                for name, _, value in (pair.partition("=") for pair in pairs):
                    stage.env[name] = Template(value).substitute(stage.env)
            case ["USER", user]:
                stage.user = user
            case ["WORKDIR", folder]:
                stage.folder = folder
            case ["ENTRYPOINT", *_]:
                stage.entrypoint = json.loads(rest)
            case ["CMD", *_]:
                stage.command = json.loads(rest)
            case _:
                sys.exit(f"cannot run this step: {line}")
    return stage


def main():
    with tempfile.TemporaryDirectory() as scratch:
        image = build(Path(scratch))

        def printed(*words):
            return image.run(list(words), stdout=subprocess.PIPE).stdout

        if printed("id", "-u").strip() == "0":
            sys.exit("the image runs as root")
        python = image.path(printed("sh", "-c", "command -v python").strip())
        check = [python, CHECKOUT / "tests/product/installed.py", CHECKOUT]
        subprocess.run(check, cwd=scratch, check=True)
        printed(*image.entrypoint, *image.command, "--help")
        if "Silent errors" not in printed(*image.entrypoint, "demo"):
            sys.exit("the demo printed no report")
        printed(*image.entrypoint, "verify")
    print("works when built by the Dockerfile's steps")


if __name__ == "__main__":
    main()
