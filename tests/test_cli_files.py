"""`cp` out of a sandbox, `ls`, `find`, `grep` and `shell`."""

import fcntl
import os
import pty
import select
import signal
import struct
import termios
import time

import pytest

from support.harness import wait_for


def look(sandbox, subcommand, *args, **options):
    return sandbox.warmcell(subcommand, sandbox.id, *args, **options)


def test_copy_out_chooses_its_destination_as_cp_would(sandbox, tmp_path):
    def copy(source, destination, **options):
        return sandbox.warmcell("cp", f"{sandbox.id}:{source}", f"{tmp_path}/{destination}", **options)

    sandbox.sh("mkdir src bad; echo x >src/f; mkfifo bad/a bad/b")
    for source, destination in [("src", "new"), ("src", "new"), ("src/.", "a:b"), ("src/f", "g"), ("src/f", "in/")]:
        copy(source, destination)
    found = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file())
    assert found == ["a:b/f", "g", "in/f", "new/f", "new/src/f"]
    assert "missing: No such file" in copy("missing", "x", status=1).err
    assert copy("bad", "bad", status=1).err.count("not a regular file") == 2


def test_copy_out_is_bounded_and_knows_the_home(sandbox, tmp_path):
    def copy(source, *more, **options):
        return sandbox.warmcell("cp", f"{sandbox.id}:{source}", tmp_path, *more, **options)

    sandbox.sh("truncate -s 100G huge; truncate -s 2K ~/note")
    assert "--max-bytes" in copy("huge", status=1).err
    assert "limit of 1024 bytes" in copy("~/note", "--max-bytes", "1K", status=1).err
    assert "above 0" in copy("~/note", "--max-bytes", "0", status=2).err
    assert (
        "only for a copy out" in sandbox.warmcell("cp", tmp_path, f"{sandbox.id}:", "--max-bytes", "1K", status=2).err
    )
    assert os.listdir(tmp_path) == []
    copy("~", "--max-bytes", "2K")
    assert os.listdir(tmp_path) == ["note"]


def test_symlink_from_an_earlier_copy_leads_no_later_one_out(sandbox, tmp_path):
    (tmp_path / "outside").mkdir()
    sandbox.sh(f"mkdir first d; ln -s {tmp_path}/outside first/d; ln -s {tmp_path}/outside/f first/f; touch d/x f")
    sandbox.warmcell("cp", f"{sandbox.id}:first", tmp_path / "out")
    sandbox.warmcell("cp", f"{sandbox.id}:d", tmp_path / "out", status=1)
    sandbox.warmcell("cp", f"{sandbox.id}:f", tmp_path / "out", status=1)
    assert os.listdir(tmp_path / "outside") == []


def test_ls_find_and_grep_need_no_manager(manager, sandbox):
    sandbox.sh(r"mkdir src; printf 'a\nHello \xff\n' >src/a.py; echo hello >b.txt; ln -s b.txt link")
    manager.process.send_signal(signal.SIGSTOP)
    try:
        assert look(sandbox, "ls").out == "b.txt\nlink\nsrc\n"
        assert look(sandbox, "ls", "/workspace/src").out == "a.py\n"
        assert look(sandbox, "ls", "-l").out.splitlines()[1].endswith(" link -> b.txt")
        assert look(sandbox, "find", "*.py").out == "src/a.py\n"
        assert look(sandbox, "grep", "-i", "hel+o").stdout == b"b.txt:1:hello\nsrc/a.py:2:Hello \xff\n"
        assert look(sandbox, "grep", "nothing").out == ""
        assert "truncated" in look(sandbox, "find", "*", "--limit", "1").err
        assert "No such file" in look(sandbox, "ls", "missing", status=1).err
        assert "malformed" in look(sandbox, "grep", "(", status=2).err
        match = {"path": "src/a.py", "line": 2, "text": "Hello \ufffd", "text_is_cut": False}
        assert sandbox.warmcell.json("grep", sandbox.id, "H", "src") == {
            "matches": [match],
            "truncated": False,
            "errors": [],
        }
        entry = sandbox.warmcell.json("ls", sandbox.id)["entries"][0]
        assert {"path": "b.txt", "type": "file", "size": 6, "mode": 0o644, "target": None}.items() <= entry.items()
    finally:
        manager.process.send_signal(signal.SIGCONT)


def test_exec_commits_by_group_and_reports_a_refusal(sandbox):
    sandbox.exec("--group", "g", "-c", "export A=1")
    assert sandbox.exec("--group", "g", "-c", "echo ${A-none}").out == "none\n"
    sandbox.exec("--no-commit", "-c", "export A=2")
    assert "128 KiB" in sandbox.exec("-c", "export A=$(seq 50000)").err
    assert sandbox.sh("echo $A") == "1\n"


class Terminal:
    def __init__(self):
        self.master, self.slave = pty.openpty()
        self.seen = b""

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def has_shown(self, text):
        while select.select([self.master], [], [], 0)[0]:
            self.seen += os.read(self.master, 65536)
        return text in self.seen

    def type(self, keys, answer):
        os.write(self.master, keys)
        wait_for(lambda: self.has_shown(answer), answer)


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.master)
    os.close(opened.slave)


def test_shell_is_a_terminal_that_follows_ours_and_restores_it(sandbox, terminal):
    sandbox.sh("export A=carried; cd /tmp")
    terminal.resize(33, 111)
    before = termios.tcgetattr(terminal.slave)
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.slave)
    with sandbox.warmcell.start("shell", sandbox.id, env={"TERM": "vt100"}, **streams) as shell:
        terminal.type(b"", b"$ ")
        terminal.type(b"echo $A $PWD $TERM $(stty size)\r", b"carried /tmp vt100 33 111")
        terminal.resize(40, 90)
        shell.send_signal(signal.SIGWINCH)
        terminal.type(b"until [ \"$(stty size)\" = '40 90' ]; do sleep 0.05; done; echo $((6 * 7))x\r", b"42x")
        os.write(terminal.master, b"sleep 300\r")
        wait_for(lambda: sandbox.count("sleep"), "the job to start")
        os.write(terminal.master, b"\x03")
        wait_for(lambda: not sandbox.count("sleep"), "Ctrl-C to end it")
        terminal.type(b"echo $?x; exit 5\r", b"130x")
        assert shell.wait(timeout=60) == 5
    assert termios.tcgetattr(terminal.slave) == before and b"job control" not in terminal.seen
    assert look(sandbox, "shell", input=b"echo $A; exit 6", status=6).out == "carried\n"


def test_long_copy_shows_a_bar_only_on_a_terminal(sandbox, terminal, tmp_path):
    (tmp_path / "f").write_bytes(b"x" * (20 << 20))
    assert sandbox.cp(tmp_path / "f", "quiet").err == ""
    with sandbox.warmcell.start("cp", f"{sandbox.id}:quiet", tmp_path / "out", stderr=terminal.slave) as copy:
        while copy.poll() is None and not terminal.has_shown(b" MB"):  # it is slowed down, whatever the machine's speed
            copy.send_signal(signal.SIGSTOP)
            time.sleep(0.03)
            copy.send_signal(signal.SIGCONT)
            time.sleep(0.001)
    assert copy.returncode == 0 and terminal.has_shown(b" of 21 MB") and terminal.seen.endswith(b"\r\033[K")
