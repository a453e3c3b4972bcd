"""The shipped classes of shell commands, as tables.

Tests and builds run the project's code and count as reversible. Interpreters and unknown scripts
can do anything, so they are left out, and take the policy's `unlisted` class.
"""

from tallystick.governor.tools.builtin import names, table
from tallystick.ledger.decisions import ToolClass

COSTLY = frozenset(
    names("sbatch srun salloc qsub bsub sky:launch modal:run|deploy aws:ec2:run-instances")
)

READERS = """true false test cd pushd popd dirs pwd ls tree cat tac head tail nl wc grep egrep fgrep
    rg ag find fd stat file du df which whereis type hash whoami id groups uname arch hostname
    date cal echo printf yes sleep wait seq sort uniq shuf cut tr paste column comm join rev fold
    fmt expand diff cmp basename dirname realpath readlink jq yq od xxd hexdump strings base64
    iconv md5sum sha1sum sha256sum sha512sum shasum b2sum cksum zcat zgrep bzcat xzcat zipinfo
    less more bat man ps pgrep pidof pstree top free uptime w who vmstat iostat nproc printenv
    locale tty getconf getent ulimit umask set exit return break continue clear jobs history sed
    expr bc nvidia-smi squeue sacct sinfo qstat lscpu lsof lsblk lspci lsusb lsmod lsb_release
    sw_vers findmnt mount ss netstat dig nslookup host ping dmesg journalctl nm objdump readelf
    ldd size c++filt cloc tokei pkg-config dpkg-query pdfinfo ffprobe identify lsattr getfacl
    traceroute uuidgen envsubst ifconfig sysctl timedatectl hostnamectl last logname numfmt tsort
    unexpand sha224sum sha384sum md5 pdftotext lsmem lslocks mpstat"""
"""Programs without subcommands that only read, unless their arguments say otherwise."""

FORMATTERS = """ruff black isort autopep8 yapf autoflake pyupgrade eslint prettier biome stylelint
    gofmt goimports rustfmt clang-format clang-tidy shfmt rubocop standardrb php-cs-fixer ktlint
    swiftformat swiftlint markdownlint codespell dos2unix"""
"""These may rewrite the files that they are given."""

CHECKERS = """pytest py.test unittest doctest py_compile compileall mypy pyright ty flake8 pyflakes
    pycodestyle pylint bandit pip-audit vulture tsc vue-tsc jest vitest mocha ava esbuild rollup
    webpack rspec phpunit pest phpstan psalm phpcs staticcheck golangci-lint govulncheck ctest
    cppcheck shellcheck hadolint yamllint actionlint ansible-lint tflint bats prove"""

PACKAGED = frozenset(
    names(
        f"""{FORMATTERS} {CHECKERS} pip coverage tox nox build venv json.tool mkdocs pre-commit
        playwright cypress vite next ng nx turbo"""
    )
)
"""What `npx`, `python -m` and their like can be trusted to mean by these names."""

LAUNCHERS = [
    tuple(name.split())
    for name in names(
        """npx:-y|--yes|--no-install npx bunx uvx pipx:run npm:exec:-- npm:exec pnpm:exec|dlx pnpm
        yarn:exec|run|dlx yarn python:-m coverage:run:-m"""
    )
]

SAME_AS = {
    "python3": "python",
    "pip3": "pip",
    "gmake": "make",
    "gradlew": "gradle",
    "mvnw": "mvn",
    "gawk": "awk",
    "podman": "docker",
    "docker-compose": "docker compose",
    "tofu": "terraform",
    "bazelisk": "bazel",
    "mamba": "conda",
    "micromamba": "conda",
    "manage.py": "python manage.py",
    "django-admin": "python manage.py",
}

LEADING_OPTIONS = {
    "kubectl": "-n --namespace --context",
    "helm": "-n --namespace --kube-context",
    "docker compose": "-f --file -p --project-name --profile --env-file",
    "aws": "--region --profile --output",
    "npm": "--prefix -w --workspace",
    "pnpm": "-C --dir -F --filter",
    "yarn": "--cwd workspace",
    "go": "-C",
    "python": "-W -X",
}
"""Options with a value that may stand before a subcommand."""

LEADING_FLAGS = {
    "python": r"-[BEIOsu]+",
    "cargo": r"\+[\w.-]+|-q|--locked|--offline",
    "terraform": r"-chdir=.*",
    "npm": r"-s|--silent",
    "pnpm": r"-r|--recursive|-s|--silent",
    "ip": r"-[46sjc]|-br",
    "systemctl": r"--user|--no-pager",
}

COMMANDS: dict[str, ToolClass] = table(
    low=f"""{READERS}
        git:log|show|diff|status|blame|grep|shortlog|describe|rev-parse|rev-list|ls-files|ls-tree
        git:cat-file|merge-base|show-ref|diff-tree|check-ignore|reflog|branch|tag|remote|version
        git:for-each-ref|count-objects|fsck|range-diff|name-rev|cherry|show-branch|diff-index
        git:diff-files|check-attr|whatchanged|verify-commit|verify-tag git:lfs:ls-files|status
        git:stash:list|show git:worktree:list git:submodule:status git:remote:show|get-url
        git:config:--get|--get-all|--get-regexp|--list|-l|get|list git:clean:-n|-nd|-ndx|--dry-run
        git:config:--global|--local:--get git:config:--global:--list|-l git:config:--local:--list
        gh:pr:list|view|diff|checks|status gh:issue:list|view|status gh:run:list|view|watch
        gh:release:list|view gh:repo:list|view gh:workflow:list|view gh:auth:status gh:label:list
        gh:search|status|api hg:status|log|diff svn:status|log|diff|info
        systemctl:status|is-active|is-enabled|show|cat|list-units|list-timers crontab:-l
        openssl:x509|rand|dgst|verify|sha256 pip:cache:dir|info|list pip:config:list poetry:version
        terraform:providers aws:lambda:get-function aws:iam:get-user|get-role|get-policy
        scontrol:show ip:a|addr|address|r|route|link|neigh
        dpkg:-l|-L|-s|-S|--list|--get-selections|--print-architecture
        rpm:-q|-qa|-qi|-ql apt:list|show|search|policy apt-cache:search|show|policy|depends
        dnf:list|info|search yum:list|info apk:info|search brew:list|info|search|outdated|--prefix
        pip:list|show|freeze|check|index uv:tree uv:pip:list|show|freeze|check|tree uv:python:list
        poetry:show|check poetry:env:info|list conda:list|info|search conda:env:list pipx:list
        pyenv:versions|version|which json.tool node:--check|-c php:-l|-m
        ruby:-c npm:ls|list|view|info|show|outdated|audit|explain|why|search|root|whoami
        npm:config:get|list yarn:list|info|why|outdated|audit pnpm:ls|list|why|outdated|audit
        gem:list|info|env bundle:list|show|info|check|outdated composer:show|validate|outdated|audit
        cargo:tree|metadata|search rustup:show|which rustup:toolchain|target:list go:env|list|doc
        dotnet:--info|--list-sdks|--list-runtimes|list bazel:query|cquery|info
        docker:ps|images|logs|inspect|info|stats|top|history|port|diff|search docker:system:df|info
        docker:image:ls|inspect|history docker:container:ls|inspect|logs docker:volume:ls|inspect
        docker:network:ls|inspect docker:context:ls docker:compose:ps|logs|config|ls|images|version
        kubectl:get|describe|logs|top|explain|diff|events|api-resources|api-versions|cluster-info
        kubectl:kustomize|wait kubectl:auth:can-i|whoami kubectl:rollout:status|history
        kubectl:config:view|current-context|get-contexts kustomize:build
        helm:list|ls|status|history|get|show|search|lint|template helm:repo:list
        terraform:show|output|graph terraform:state:list|show terraform:workspace:list|show
        pulumi:stack:ls|output ansible-playbook:--syntax-check|--list-tasks|--list-hosts
        aws:s3:ls aws:sts:get-caller-identity aws:configure:list aws:logs:tail gsutil:ls|cat|du""",
    reversible=f"""> touch mkdir rmdir cp mv ln install tee chmod patch apply_patch mktemp split awk
        tar zip unzip gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd let read unset curl wget
        {FORMATTERS} {CHECKERS} gcc g++ cc c++ clang clang++ gfortran nvcc rustc javac kotlinc
        swiftc pip-compile ghc protoc pdflatex xelatex latexmk pandoc doxygen sphinx-build
        cmake configure autoreconf flutter:doctor perl:-c
        gcov cobc coqc ocamlc ocamlopt runtests.py python:runtests.py|tests/runtests.py|bin/test
        git:add|commit|checkout|switch|merge|rebase|cherry-pick|revert|stash|reset|mv|rm|apply|am
        git:fetch|pull|clone|init|restore|ls-remote|format-patch|archive git:worktree:add
        git:bisect:start|good|bad|skip|reset|log git:submodule:init|update git:remote:add|update
        git:config:user.name|user.email git:lfs:pull|fetch gh:pr:checkout
        pip:install|uninstall|download|wheel uv:sync|lock|add|remove|venv|build|export|init
        uv:pip:install|uninstall|compile|sync poetry:install|add|remove|lock|build pdm:install|build
        pipenv:install|sync hatch:test|build|fmt build venv pre-commit:run mkdocs:build
        coverage:report|html|xml|json|lcov|combine|erase python:manage.py:test|check|showmigrations
        python:setup.py:build|build_ext|test|sdist|bdist_wheel|check node:--test
        npm:install|i|ci|test|t|uninstall|update|dedupe|pack npm:audit:fix yarn:install|add|remove
        pnpm:install|i|add|remove bun:install|add|test|build deno:test|lint|fmt|check
        playwright:test cypress:run vite:build next:build|lint ng:build|test|lint
        cargo:build|b|check|c|test|t|bench|clippy|fmt|add|remove|doc|clean|fetch|update|audit|deny
        cargo:nextest:run|list cargo:llvm-cov|tarpaulin helm:repo:update
        go:build|test|vet|fmt|mod|get go:tool:cover
        bazel:build|test|coverage|fetch meson:setup|compile|test dotnet:build|test|restore|format
        dotnet:clean swift:build|test flutter:test|analyze|build flutter:pub:get
        dart:test|analyze|format dart:pub:get bundle:install composer:install|require|dump-autoload
        stack:build|test cabal:build|test dune:build|test|runtest zig:test|fmt R:CMD:check|build
        docker:build|pull docker:buildx:build docker:compose:build|pull helm:dependency:build|update
        terraform:validate|fmt|init|plan pulumi:preview cdk:synth|diff""",
    irreversible="""rm shred unlink truncate dd mkfs fdisk wipefs chown kill killall pkill reboot
        shutdown systemctl crontab sudo doas su ssh scp sftp rsync mail sendmail scancel dropdb
        tallystick git:push|clean|filter-branch|filter-repo|gc|prune|send-email|update-ref
        git:stash:drop|clear git:reflog:expire|delete|drop git:worktree:remove|prune|move
        git:remote:remove|rm|set-url|rename|prune
        gh:release|secret gh:pr:create|merge|close|comment|review|edit gh:workflow:run
        gh:issue:create|close|comment|delete|edit gh:repo:create|delete|edit|archive
        npm:publish|unpublish yarn:publish pnpm:publish cargo:publish|yank uv:publish
        poetry:publish twine:upload gem:push docker:push|rm|rmi|kill|system|volume
        kubectl:apply|create|delete|patch|replace|scale|drain|exec|rollout
        helm:install|upgrade|uninstall|rollback terraform:apply|destroy|import
        pulumi:up|destroy aws:s3:rm|rb|mv|cp|sync aws:ec2:terminate-instances""",
)
COMMANDS.update((name, "irreversible") for name in COSTLY)
COMMANDS[":"] = "low"

VERSION_QUERIES = frozenset(
    names(
        """python:-V|-VV pip:-V node:-v npm:-v yarn:-v pnpm:-v ruby:-v php:-v perl:-v lua:-v gcc:-v
        java:-version javac:-version mvn:-v gradle:-v cargo:-V rustc:-V ssh:-V nginx:-v psql:-V
        ffmpeg:-version docker:-v|version go:version kubectl:version helm:version gcloud:version
        terraform:version|-version|-v az:version openssl:version bazel:version zig:version
        bash:--version zsh:--version Rscript:--version julia:--version mysql:--version
        sqlite3:--version redis-cli:--version ansible:--version scala:-version elixir:--version"""
    )
)
"""Besides these, any program in these tables may be asked for `--version` or `--help`."""

_NO_CHANGE = r"(?!(?:delete|create|update|set|add|remove|start|stop|reset|run|ssh|deploy|rm)\b)"
CLOUD_QUERIES = {
    "aws": r" [\w-]+ (?:describe|list)-[\w-]+(?: |$)",
    "gcloud": rf"(?: (?:{_NO_CHANGE}[a-z-]+|run(?= (?:services|jobs|revisions)))){{1,3}}"
    r" (?:list|describe|get-value)(?: |$)",
    "az": rf"(?: {_NO_CHANGE}[a-z][a-z-]*){{1,3}} (?:list|show)(?: -|$)",
}


def _flag(letters: str, *long: str) -> str:
    """A short option, alone or in a cluster, or the start of a long one."""
    return "|".join([rf" -[A-Za-z]*[{letters}]"] * bool(letters) + [f" --{name}" for name in long])


_BRANCH = (
    r"-|main|master|develop|dev|trunk|staging|next|(?:FETCH_|ORIG_)?HEAD[~^\d]*|[\da-f]{7,40}[~^\d]*"
    r"|v?\d[\d.]*(?:-[\w.]+)?|[\w-]*branch\d*"
    r"|(?:feature|feat|fix|bugfix|hotfix|issue|pr|wip|refactor|release)-[\w-]+"
    r"|(?:feature|feat|fix|bugfix|hotfix|chore|release|origin|upstream|tags)/[\w/-]*\w(?:\.\d+)*"
)
"""`git checkout` takes a branch or a path, and discards a path's changes. These are branches."""

RISKY_ARGUMENTS: list[tuple[str, ToolClass, str]] = [
    ("find", "irreversible", r" -delete| -\w*\0"),
    ("fd", "irreversible", _flag("xX", "exec")),
    ("awk", "irreversible", r"\bsystem\b|getline| -f"),
    # A pipe after `print`, unless it is in a string.
    ("awk", "irreversible", r'print(?:"(?:\\.|[^"\\])*+"|[^;}"|])*+[|"]|print[^;}]*/"[^;}]*\|'),
    ("sed", "irreversible", r"(?<![A-Za-z\\-])[gI]*e(?:\s|;|$)| -f"),
    ("rg ag", "irreversible", _flag("", "pre", "hostname-bin", "pager")),
    ("man bat", "irreversible", _flag("PH", "pager", "html")),
    ("less", "irreversible", r" \+|" + _flag("oO", "(?i:log)")),
    ("sort", "irreversible", _flag("", "co")),
    ("split", "irreversible", _flag("", "fi")),
    ("tar", "irreversible", _flag("IP", "to-c", "checkpoint-a", "use-c", "remove", "abs", "rec")),
    ("tar", "irreversible", r"^ [a-zA-Z]*[IP]"),
    ("zip", "irreversible", _flag("mT", "move", "unzip-c")),
    ("unzip", "irreversible", r" -[a-zA-Z]*:"),
    ("install", "irreversible", _flag("", "strip-p")),
    ("date", "irreversible", r" -u?s| --s| \d{8}"),
    ("hostname", "irreversible", r" [^-]|" + _flag("Fb", "file", "boot")),
    ("mount", "irreversible", r" (?!-l$)"),
    ("ifconfig", "irreversible", r" \S+ "),
    ("sysctl", "irreversible", r"=|\0|" + _flag("wpf", "sys", "load")),
    ("timedatectl hostnamectl poetry:version", "irreversible", r" (?!status$|-s$|--short$)"),
    ("history", "irreversible", r" -"),
    ("hash", "irreversible", _flag("p")),
    ("crontab:-l", "irreversible", r" -(?!u)"),
    ("ip:a|addr|address|r|route|link|neigh", "irreversible", r"^ (?!(?:show|list|get)\b)"),
    ("ss", "irreversible", _flag("KD", "kill", "diag")),
    ("dmesg", "irreversible", _flag("cCDEn", "clear", "read-c", "console")),
    ("journalctl", "irreversible", _flag("", "vac", "rot", "flush", "setup", "rel", "cursor-f")),
    ("nvidia-smi", "irreversible", r" -(?!L|q|-query|-format|l )"),
    ("curl", "irreversible", _flag("dFTKQ", "data", "form", "upload", "json", "config", "quote")),
    ("curl", "irreversible", rf"(?:{_flag('X', 'req')})(?!(?:uest)?[ =]?(?:GET|HEAD)\b)"),
    ("wget", "irreversible", _flag("e", "post", "method", "body", "exec")),
    ("curl wget", "irreversible", r"\0"),
    ("gh:api", "irreversible", _flag("XfF", "method", "field", "raw-field", "input") + r"|\0"),
    ("cmake", "irreversible", r" -[EP]| --install(?: |$)| --workflow"),
    ("ctest", "irreversible", r" -S| --script| --test-command|Submit"),
    ("go:build|test|vet", "irreversible", r" --?(?:exec|toolexec|vettool)"),
    ("go:env", "irreversible", r" -[wu]"),
    ("pip:install|uninstall uv:pip:install|uninstall|sync", "irreversible",
     _flag("", "user", "system", "break-system")),
    ("uv:pip:install|uninstall|sync", "irreversible", r" (?:-p|--python)[ =]?/(?:usr|bin|opt)/"),
    ("perl:-c", "irreversible", r" -"),
    ("npm:install|i|uninstall|update npm:audit:fix pnpm:install|i|add|remove bun:install|add",
     "irreversible", r" -g| --global| --location"),
    ("docker:build docker:buildx|compose:build", "irreversible", r" --push|push=|type=registry"),
    ("helm:template", "irreversible", _flag("", "post-renderer")),
    ("terraform:init", "irreversible", r" --?(?:migrate-state|force-copy)"),
    ("git:reset", "irreversible", _flag("p", "h", "me") + r"|\0"),
    ("git:checkout", "irreversible", _flag("fBp", "f", "p", "ou", "th") + r"| -- |(?<! -b )\0"),
    ("git:checkout", "irreversible",
     rf"^(?!(?: -q| --quiet)?(?: (?:-b|-t|--track|--orphan|--detach)(?: .*)?| (?:{_BRANCH}))?$)"),
    ("git:switch|rm|mv gh:pr:checkout", "irreversible", _flag("fC", "f", "di")),
    ("git:restore", "irreversible", r"^(?!.* (?:--staged|-S))|" + _flag("W", "w")),
    ("git:merge|rebase|cherry-pick|revert|am", "irreversible", _flag("", "ab", "sk")),
    # These take ignored files out of the tree, and a ledger may be among them.
    ("git:stash", "irreversible", _flag("a", "al") + r"|^ \S*[\0*?[]"),
    ("git:branch|tag", "irreversible", _flag("dDMCf", "d", "force") + r"|\0"),
    ("git:reflog|remote", "irreversible", r"^ \S*[\0*?[]| (?:remove|rm|set-url|expire|delete)\b"),
    ("git:clean:-n|-nd|-ndx|--dry-run", "irreversible", r" --no-|\0"),
    ("git:submodule:update", "irreversible", _flag("f", "f")),
    ("git:worktree:add", "irreversible", _flag("B")),
    ("git:apply", "irreversible", _flag("", "unsafe")),
    ("git:config:user.name|user.email", "irreversible", _flag("f", "global", "system", "file")),
    ("git:grep", "irreversible", _flag("O", "op")),
    ("git:rebase", "irreversible", _flag("x", "ex")),
    ("git:fetch|pull", "irreversible", r" \+\S*:|(?: -f| --force).*\w:\w| --prune-tags"),
    ("git:fetch|pull|clone|ls-remote|archive", "irreversible",
     r" --upload| --exec| -[uc] | --config|ext::"),
    ("git:log|show|diff|diff-tree|reflog|rev-list|shortlog", "reversible", r" --(?:ou|ext)|\0"),
    ("git:stash:list|show", "reversible", r" --(?:ou|ext)|\0"),
    ("git:branch|tag|remote", "reversible",
     r"^(?! (?:-l|--list|--contains|--merged|--no-merged)\b)"
     r".* (?!-[avrl]+(?: |$)|--(?:list|all|show-current))"),
    ("sed", "reversible", r"^(?! -n \d+(?:,(?:\d+|\$))?p(?: [^-\s\0][^\s\0]*)*$)"),
    ("find sort tree uniq rg", "reversible", r"\0"),
    ("file", "reversible", _flag("C", "co")),
    ("printf", "reversible", r"^ (?:-v|\0)"),
]  # fmt: skip
"""Arguments that make a command riskier than its name says, the riskiest first."""
