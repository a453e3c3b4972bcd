import click
from click.shell_completion import shell_complete

from tallystick.cli.main import root
from tallystick.cli.options import command


@command(epilog='In ~/.bashrc, for example: eval "$(tallystick completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def main(shell: str) -> int:
    return shell_complete(root, {}, "tallystick", "_TALLYSTICK_COMPLETE", f"{shell}_source")
