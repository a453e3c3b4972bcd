"""The shipped classes of the common coding agents' tools, and of common shell commands.

Tests and builds run the project's code and count as reversible. Interpreters and unknown scripts
can do anything, so they are left out, and take the policy's `unlisted` class.
"""

import re

from tallystick.governor.tools.shell import UNKNOWN, Words
from tallystick.ledger.decisions import ToolClass

RANK: dict[ToolClass, int] = {"low": 0, "reversible": 1, "irreversible": 2}

_LONGEST_ARGUMENTS = 8192


def _table(**names: str) -> dict[str, ToolClass]:
    return {name: level for level in RANK for name in _names(names.get(level, ""))}


def _names(listing: str) -> list[str]:
    """`git:log|show` stands for `git log` and `git show`."""
    names = []
    for item in listing.split():
        *family, members = item.split(":")
        names += [" ".join([*family, member]) for member in members.split("|")]
    return names


SHELL_TOOLS = frozenset(
    _names(
        """bash Bash shell shell_command local_shell exec_command container.exec execute_bash
        terminal run_shell_command bash_command"""
    )
)

EDITORS = frozenset(_names("str_replace_editor str_replace_based_edit_tool file_editor"))
"""Their `command` is `view`, or a kind of edit."""

TOOLS = _table(
    low="""Read Glob Grep LS NotebookRead TodoRead TodoWrite WebSearch BashOutput TaskOutput
        TaskCreate TaskGet TaskList TaskUpdate AskUserQuestion EnterPlanMode ExitPlanMode
        ToolSearch LSP read_file list_dir grep_files view_image update_plan web_search
        request_user_input think finish task_tracker glob grep submit""",
    reversible="""Edit MultiEdit Write NotebookEdit WebFetch Task Agent Skill KillShell KillBash
        TaskStop apply_patch edit_file write_file spawn_agent""",
)

COSTLY = frozenset(
    _names("sbatch srun salloc qsub bsub sky:launch modal:run|deploy aws:ec2:run-instances")
)

_COMMANDS: dict[str, ToolClass] = _table(
    low="""true false test cd pushd popd pwd ls tree cat tac head tail nl wc grep egrep fgrep rg
        find stat file du df which type whoami id uname date echo printf sleep wait seq sort uniq
        cut tr paste column comm join rev fold diff cmp basename dirname realpath readlink jq od
        hexdump strings md5sum sha1sum sha256sum ps pgrep free uptime nproc printenv set exit
        break continue sed nvidia-smi squeue sacct lscpu lsof lsblk cksum expr
        git:log|show|diff|status|blame|grep|shortlog|describe|rev-parse|rev-list|ls-files|ls-tree
        git:cat-file|merge-base|show-ref|diff-tree|check-ignore|reflog|branch|tag|remote|--version
        git:stash:list|show git:worktree:list git:config:--get|--list|-l git:submodule:status
        go:version cargo:--version rustc:--version uv:--version npm:view
        systemctl:status|is-active gh:release:list|view docker:compose:ps|logs
        pip:list|show|freeze|--version pip3:list|show|freeze npm:ls|list|--version
        python:--version|-V python3:--version|-V node:--version docker:ps|images|logs|inspect
        kubectl:get|describe|logs gh:pr:list|view|diff|checks|status gh:issue:list|view
        gh:run:list|view""",
    reversible="""> touch mkdir rmdir cp mv ln tee chmod patch apply_patch mktemp awk tar zip unzip
        gzip gunzip let read unset pytest tox nox mypy pyright ruff black isort flake8 pylint
        coverage make cmake ninja ctest gcc g++ cc clang rustc javac tsc eslint prettier jest
        vitest mvn gradle curl wget
        git:add|commit|checkout|switch|merge|rebase|cherry-pick|revert|stash|reset|mv|rm|apply|am
        git:fetch|pull|clone|init|worktree|restore|ls-remote git:submodule:init|update
        git:config:user.name|user.email npx:tsc|eslint|prettier|jest|vitest
        pip:install|uninstall pip3:install|uninstall uv:sync|lock|add|remove|venv|pip|build
        poetry:install|add|lock|build npm:install|i|ci|test npm:run:test|build|lint|typecheck
        yarn:install|add|test|build|lint pnpm:install|add|test|build|lint
        cargo:build|check|test|clippy|fmt|add|doc go:build|test|vet|fmt|mod docker:build|pull
        python:-m:pytest|unittest|mypy|ruff|black|py_compile|compileall|venv|build
        python3:-m:pytest|unittest|mypy|ruff|black|py_compile|compileall|venv|build
        python:-m:pip:install|list|show python3:-m:pip:install|list|show terraform:validate|fmt""",
    irreversible="""rm shred unlink truncate dd mkfs fdisk wipefs chown kill killall pkill reboot
        shutdown systemctl crontab sudo doas su ssh scp sftp rsync mail sendmail scancel dropdb
        tallystick git:push|clean|filter-branch|filter-repo|gc|prune|send-email|update-ref
        git:stash:drop|clear git:reflog:expire|delete git:worktree:remove
        gh:api|release|secret gh:pr:create|merge|close|comment|review|edit gh:workflow:run
        gh:issue:create|close|comment|delete|edit gh:repo:create|delete|edit|archive
        npm:publish|unpublish yarn:publish pnpm:publish cargo:publish|yank uv:publish
        poetry:publish twine:upload gem:push docker:push|rm|rmi|kill|system|volume
        kubectl:apply|create|delete|patch|replace|scale|drain|exec|rollout
        helm:install|upgrade|uninstall|rollback terraform:apply|destroy|import
        tofu:apply|destroy pulumi:up|destroy aws:s3:rm|rb|mv|cp|sync aws:ec2:terminate-instances""",
)
_COMMANDS.update((name, "irreversible") for name in COSTLY)
_COMMANDS[":"] = "low"

_VERSIONED = re.compile(r"(python3|pip3)\.\d+")

_FAMILIES = frozenset(name.split()[0] for name in _COMMANDS if " " in name)

_OUTSIDE = (
    r"[ =](?:/(?:etc|usr|bin|sbin|lib|boot|sys|proc|var/(?!tmp))|/dev/(?!null|stdout|stderr)"
    r"|(?<= )/(?: |$)|(?:~|\0|/root|/home/[^/ ]+)/\.|\S*\.git/|\S*\.tallystick)"
)
_PRINTS_LINES = r" -n \d+(?:,(?:\d+|\$))?p(?: [^-\s\0][^\s\0]*)*$"


def _flag(letters: str, *long: str) -> str:
    """A short option, alone or in a cluster, or the start of a long one."""
    return "|".join([rf" -[A-Za-z]*[{letters}]"] * bool(letters) + [f" --{name}" for name in long])


# Arguments that make a command riskier than its name says, the riskiest first.
_ARGUMENTS: list[tuple[str, ToolClass, str]] = [
    ("> mv tee chmod touch", "irreversible", _OUTSIDE),
    # These only read their first operands, unless an option names the target or follows it.
    ("cp ln", "irreversible", rf"(?= \S*$){_OUTSIDE}"),
    ("cp ln", "irreversible", rf"^(?=.*(?:{_flag('t', 't')}| [^-\s]\S* -)).*{_OUTSIDE}"),
    ("sed", "irreversible", rf"^(?!{_PRINTS_LINES}).*{_OUTSIDE}"),
    ("find", "irreversible", r" -delete| -\w*\0"),
    ("awk", "irreversible", r"\bsystem\b|getline|print[^;}]*\|| -f"),
    ("sed", "irreversible", r"(?<![A-Za-z\\-])[gI]*e(?:\s|;|$)| -f"),
    ("rg", "irreversible", _flag("", "pre", "hostname-bin")),
    ("sort", "irreversible", _flag("", "co")),
    ("tar", "irreversible", _flag("I", "to-c", "checkpoint-a", "use-c", "remove")),
    ("date", "irreversible", r" -u?s| --s| \d{8}"),
    ("nvidia-smi", "irreversible", r" -(?!L|q|-query|-format|l )"),
    ("curl", "irreversible", _flag("dFTK", "data", "form", "upload", "json", "config")),
    ("curl", "irreversible", rf"(?:{_flag('X', 'req')})(?!(?:uest)?[ =]?(?:GET|HEAD)\b)"),
    ("wget", "irreversible", _flag("e", "post", "method", "body", "exec")),
    ("curl wget", "irreversible", rf"\0|{_OUTSIDE}"),
    (
        "make mvn gradle",
        "irreversible",
        r"deploy|publish|release|push|upload|destroy|(?<!-j)(?<!-j )\0",
    ),
    ("git:reset", "irreversible", _flag("", "h", "me") + r"|\0"),
    ("git:checkout", "irreversible", _flag("fB", "f") + r"| -- | \.(?:/| |$)|(?<! -b )\0"),
    # A commit and a file: the file's unsaved changes are overwritten.
    ("git:checkout", "irreversible", r"^(?: -q)? [^-\s]\S* [^-\s]"),
    ("git:switch|rm", "irreversible", _flag("fC", "f", "di")),
    ("git:restore", "irreversible", r"^(?!.* --staged)| --w| -W"),
    ("git:branch|tag", "irreversible", _flag("dDMf", "d", "force") + r"|\0"),
    ("git:submodule:update", "irreversible", _flag("f", "f")),
    ("git:grep", "irreversible", _flag("O", "op")),
    ("git:rebase", "irreversible", _flag("x", "ex")),
    (
        "git:fetch|pull|clone|ls-remote",
        "irreversible",
        r" --upload| --exec| -[uc] | --config|ext::",
    ),
    ("git:log|show|diff|diff-tree|reflog|rev-list|shortlog", "reversible", r" --(?:ou|ext)|\0"),
    ("git:stash:list|show", "reversible", r" --(?:ou|ext)|\0"),
    ("git:branch|tag|remote", "reversible", r" (?!-[avrl]+(?: |$)|--(?:list|all|show-current))"),
    ("sed", "reversible", rf"^(?!{_PRINTS_LINES})"),
    ("find", "reversible", r" -f(?:print|ls)|\0"),
    ("sort tree", "reversible", _flag("o", "o") + r"|\0"),
    ("uniq", "reversible", r" (?:[^-]\S*|-) +[^-]|\0"),
    ("file", "reversible", _flag("C", "co")),
    ("printf", "reversible", r"^ (?:-v|\0)"),
    ("rg", "reversible", r"\0"),
]

_RAISES: dict[str, list[tuple[ToolClass, str]]] = {}
for _listing, _level, _pattern in _ARGUMENTS:
    for _name in _names(_listing):
        _RAISES.setdefault(_name, []).append((_level, _pattern))


def command_class(words: Words) -> tuple[str, ToolClass] | None:
    """The name under which a simple command is shipped, and its class."""
    if versioned := _VERSIONED.fullmatch(words[0]):
        words = (versioned[1], *words[1:])
    while words[0] == "kubectl" and words[1:2] in (("-n",), ("--namespace",), ("--context",)):
        words = (words[0], *words[3:])
    for length in range(min(len(words), 4), 0, -1):
        name = " ".join(words[:length])
        if name in _COMMANDS:
            arguments = "".join(f" {word}" for word in words[length:])
            unread = len(arguments) > _LONGEST_ARGUMENTS
            raises = _RAISES.get(name, ())
            raised = (to for to, pattern in raises if unread or re.search(pattern, arguments, re.S))
            return name, next(raised, _COMMANDS[name])
        if words[0] in _FAMILIES and length == 2 and re.search(f"[{UNKNOWN}*?[]", name):
            return words[0], "irreversible"
    return None


def only_reads(program: str) -> bool:
    return _COMMANDS.get(program) == "low"
