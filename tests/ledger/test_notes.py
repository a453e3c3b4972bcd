"""An outsider reads seals with Go's own implementation of signed notes."""

import shutil
import subprocess
from pathlib import Path

from tests.support import event, require


def test_go_opens_the_note_of_each_fleet(cli, tmp_path):
    require(shutil.which("go"), "Go")
    cli.append([event("run.started", fleet=fleet) for fleet in ("day", "la nuit")])
    key, folder = cli("seal", "--public-key").out.strip(), tmp_path / "anchors"
    anchors = cli("seal", "--to", folder).out.split()
    one, forged, both = (tmp_path / name for name in ("one", "forged", "both"))
    note = cli("seal", "--fleet", "day").out.encode()
    one.write_bytes(note)
    forged.write_bytes(note.replace(b"/day\n", b"/dax\n"))
    both.write_bytes(cli("seal").out.encode())

    command = ["go", "run", ".", key, *anchors, one, forged]
    opened = subprocess.check_output(command, cwd=Path(__file__).parent / "go_note", text=True)
    fleets = [line.rpartition("/")[2] for line in opened.splitlines()]
    assert fleets == ["day", "la%20nuit", "day", "refused"]
    for anchor in (folder, both):
        assert cli("verify", "--anchor", anchor).out.count("all match the anchor") == 2
    assert "no fleet" in cli("seal", "--fleet", "dusk", code=1).err
