from tools.agent_hosts import VERSIONS


def test_the_pinned_host_follows_the_script(host):
    session = host.run("Add up", [host.shell("echo $((6000 + 174)) | tee sum"), "It is done."])
    assert (session.code, session.out.strip()) == (0, "It is done.")
    assert (host.project / "sum").read_text() == "6174\n"
    assert "6174" in session.told
    version = host.execute(host.command("")[0], "--version").stdout
    assert any(pinned in version for pinned in VERSIONS.values())
