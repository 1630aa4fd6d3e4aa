"""What carries over from one command to the next, and that no script can tell how."""

import random
import shlex
import shutil
import subprocess

import pytest

import warmcell as sdk
from support import wire
from support.harness import wait_for

pytestmark = [pytest.mark.plain_only, pytest.mark.filterwarnings("ignore:the script's changes")]


@pytest.fixture
def sb(sandbox):
    with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as connected:
        yield connected


def state(sb):
    pairs = dict(pair.split("=", 1) for pair in sb.run(["env", "-0"]).stdout.split("\0")[:-1])
    return {key: pairs[key] for key in pairs.keys() & set("ABC")} | {"cwd": sb.run(["pwd"]).stdout.strip()}


class Model:
    """Keeps every delta, and sorts them."""

    def __init__(self):
        self.deltas = []
        self.group = self.base = None

    def arrive(self, group):
        if not group or group != self.group:
            self.base = {"cwd": "/workspace"}
            for _, delta in sorted(self.deltas, key=lambda entry: entry[0]):
                self.base = {key: value for key, value in (self.base | delta).items() if value is not None}
        self.group = group
        return self.base

    def end(self, order, start, changes):
        self.deltas.append((order, {key: value for key, value in changes.items() if value != start.get(key)}))


def script_for(changes):
    lines = ['printf "%s|" "${A-none}" "${B-none}" "${C-none}" "$PWD"', "read -r go"]
    for key, value in changes.items():
        lines.append(
            f"cd {value}" if key == "cwd" else f"unset {key}" if value is None else f"export {key}={shlex.quote(value)}"
        )
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(4))
def test_lazy_commit_equals_a_model_that_sorts_deltas(sandbox, sb, seed):
    generator = random.Random(seed)
    model = Model()
    running = []

    def start(channel):
        changes = {key: generator.choice([None, "", "x", "y", "two\nlines\n", "a=b"]) for key in "ABC"}
        changes["cwd"] = generator.choice(["/workspace", "/tmp", "/usr"])
        changes = dict(generator.sample(sorted(changes.items()), generator.randrange(4)))
        group = generator.choice(["", "g", "g", "g", "h"])
        ending = generator.choice(["", "\nexit 3", "\ntrap 'exit 1' EXIT", "\n/bin/true"])
        command = wire.Interactive(channel, script=(script_for(changes) + ending).encode(), group=group.encode())
        running.append((command, model.arrive(group), changes))

    def end():
        command, began, changes = running.pop(generator.randrange(len(running)))
        assert command.finish().decode() == "".join(f"{began.get(key, 'none')}|" for key in (*"ABC", "cwd"))
        model.end(command.order, began, changes)

    with wire.channel_to(sandbox) as channel:
        start(channel)
        slow_and_early = running.pop()
        for _ in range(50):
            end() if running and generator.random() < 0.45 else start(channel)
        running.append(slow_and_early)
        while running:
            end()
    assert state(sb) == model.arrive("")


@pytest.mark.every_runtime
def test_slow_early_export_and_cd_lose_to_a_fast_later_unset(sandbox, sb):
    sb.run("export A=old")
    with wire.channel_to(sandbox) as channel:
        slow = wire.Interactive(channel, script=b"read -r go; export A=slow B=slow; cd /usr")
        sb.run("unset A; cd /tmp")
        assert state(sb) == {"cwd": "/tmp"}
        slow.finish()
    assert state(sb) == {"B": "slow", "cwd": "/tmp"}


COMMITTING = [
    "export A=N",
    "export A=N; ls >/dev/null",
    "export A=N && /bin/false",
    "export A=N; exit 4",
    "set -e; export A=N; false; export A=late",
    "set -u; export A=N; echo $MISSING",
    "export A=N\nif then",
    "trap 'echo bye $?' EXIT; export A=N; exit 5",
    "export A=early; trap 'export A=N' EXIT",
    "export A=N\ntrap 'echo bye; exit 6' 0",
    "trap 'echo never' EXIT; trap - EXIT; export A=N",
    "trap '' EXIT; export A=N; (trap 'echo sub' EXIT; export A=sub; exit 1)",
    "f() { exit 2; }; export A=N; f",
    "set -a; A=N; echo $0 $#",
    "export A=N; exec >/dev/null 2>&1 <&- 3>&- 4>&- 9>&-",
    "export A=N; cat <<E\nno end",
]
COMMITTING_IN_BASH = [
    "builtin trap 'echo own' EXIT; export A=N; trap -p; exit",
    "set -x; export A=N; echo $LINENO\necho $LINENO $BASH_SUBSHELL $SHLVL $_ $-",
    "set -v\nexport A=N\nno-such-program",
    "trap 'echo debug' DEBUG; trap 'echo err' ERR; export A=N; false",
    "export A=N; enable -n printf export; ulimit -n 4; readonly A; declare -F; alias; compgen -v | md5sum",
    "export A=N; echo ${B!}; echo next\nreturn; echo $SECONDS; ls /proc/$$/fd; :",
    "export A=N\nif true; then",
    "export A=N; echo a\\",
    "export A=N; echo $BASH $UID $EUID $GROUPS $SHELL ~user ~nobody; (unset HOME; echo ~); "
    "grep -c ^PPid:.$PPID$ /proc/$$/status; echo $((BASHPID == $$)) $(echo $((BASHPID == $$)))",
    "declare -x A=N; echo ${B?is missing}",
    "echo ${#BASH_EXECUTION_STRING} $(export A=sub) $((A=1))\nexport A=N",
]


def test_any_script_commits_and_behaves_as_under_bash_c(sb):
    for number, script in enumerate(COMMITTING + COMMITTING_IN_BASH):
        script = script.replace("=N", f"={number}")
        expected = sb.run(["bash", "-c", script])
        assert sb.run(script) == expected, script
        assert state(sb)["A"] == str(number), script


@pytest.fixture(params=["busybox", "dash"])
def without_bash(request, serve, runtime, image):
    if request.param == "dash":
        (image / "bin/sh").unlink()
        shutil.copy("/bin/dash", image / "bin/sh")
        for word in subprocess.check_output(["ldd", "/bin/dash"], text=True).split():
            if word.startswith("/"):
                (image / word[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(word, image / word[1:])
    sandbox = serve(runtime + 'min = 0; sandbox = { rootfs = "image"; };').claim()
    with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as connected:
        yield connected


def test_sh_commits_too(without_bash):
    sb = without_bash
    for number, script in enumerate([*COMMITTING, "#" * 200_000 + "\nexport A=N; cd /tmp"]):
        script = script.replace("=N", f"={number}")
        expected = sb.run(["sh", "-c", script[-1000:].lstrip("#")])
        result = sb.run(script)
        assert (result.stdout, result.exit_code, result.commit_error) == (expected.stdout, expected.exit_code, None), (
            script
        )
        assert state(sb)["A"] == str(number), script
    sb.run("export B='two\nlines'; unset A")
    sb.run("export C=1; exec true")
    assert "128 KiB" in sb.run("export C=$(head -c 200000 /dev/zero | tr '\\0' x)").commit_error
    assert state(sb) == {"B": "two\nlines", "cwd": "/tmp"}
    assert sb.run(["ls", "-A", "/dev/shm"]).stdout == ""


def test_what_commits_nothing(sb):
    sb.run("A=unexported; export SHELLOPTS; set -e; f() { :; }; export -f f; (export B=1; cd /tmp)")
    sb.run(["bash", "-c", "export A=1; cd /tmp"])
    sb.start("export A=2; cd /tmp").wait()
    sb.run("export A=3; cd /tmp; sleep 300", timeout=0.2)
    sb.run("export A=4; cd /tmp; kill -9 $$")
    sb.run("export A=5; cd /tmp; exec true")
    sb.files.write({"plain": "cd /tmp; export A=7"}, mode=0o755)
    for script in ("PATH=/nowhere ls", "A=8 /etc/passwd", "./plain", "exec ./plain"):
        sb.run(script)
    sb.run("true", env={"A": "6"}, cwd="/usr/../tmp/")
    assert state(sb) == {"cwd": "/workspace"}
    names = {line.split("=")[0] for line in sb.run(["env"]).stdout.split()}
    assert names == {"HOME", "LC_CTYPE", "LOGNAME", "PATH", "USER"}


def test_directory_keeps_its_name_and_falls_back_when_it_is_gone(sb):
    sb.run("mkdir -p real/deep; ln -s real/deep link; cd link")
    assert sb.run("pwd; pwd -P").stdout == "/workspace/link\n/workspace/real/deep\n"
    sb.run(["rm", "-r", "/workspace/real"])
    assert state(sb) == {"cwd": "/workspace"}
    assert sb.run('pwd; echo "$PWD"').stdout == "/workspace\n" * 2


def test_commits_that_together_pass_the_limit_are_refused(sb):
    grow = 'v=$(head -c 100000 /dev/zero | tr "\\0" x); for i in 1 2 3 4 5 6; do export {}$i=$v; done; cd /{}'
    assert sb.run(grow.format("A", "tmp"), group="g").commit_error is None
    assert "1 MB" in sb.run(grow.format("B", "usr"), group="g").commit_error
    assert "1 MB" in sb.run(grow.format("B", "usr").replace("1 2 3 4 5 6", "{1..30}")).commit_error
    assert sb.run("echo ${#A6} ${#B1} $PWD").stdout == "100000 0 /tmp\n"


def test_shell_that_was_started_ahead_is_a_fresh_one(sb):
    sb.run("echo 'echo sourced' >rc; export BASH_ENV=/workspace/rc LC_ALL=C TZ=UTC-9 LD_LIBRARY_PATH=/nowhere")
    sb.run(["sleep", "1.1"])
    script = "v=é; echo ${#v} $SECONDS $LD_LIBRARY_PATH ${LD_PRELOAD-none}; printf '%(%H)T\\n' 0; umask"
    assert sb.run(script).stdout == "sourced\n2 0 /nowhere none\n09\n0022\n"


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_command_that_hits_the_spare_shell_harms_no_later_one(sb, signal):
    for _ in range(5):
        wait_for(lambda: sb.run(["pkill", f"-{signal}", "-x", "bash"]).exit_code == 0, "a spare")
        assert sb.run("echo ok", timeout=30).stdout == "ok\n"


def test_limits_of_a_sandbox_can_be_set(serve, runtime):
    limits = 'sandbox = { max_commands = 2; max_script = "2K"; max_env = "8K"; backlog = "4K"; };'
    sandbox = serve(runtime + "min = 0;" + limits).claim()
    with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as sb:
        with pytest.raises(sdk.LimitError, match="2 KB"):
            sb.run("#" * 3000)
        assert "8 KB" in sb.run("export A=$(seq 3000)").commit_error
        noisy = sb.start("seq 3000")
        wait_for(lambda: not noisy.is_running(), "its end")
        assert len(noisy.wait().stdout_bytes) == 4096
        first, _ = sb.start("cat"), sb.start("cat")
        with pytest.raises(sdk.LimitError, match="2 commands"):
            sb.run("true")
        first.close_stdin()
        assert first.wait().exit_code == sb.run("true").exit_code == 0


def test_shell_that_was_started_ahead_takes_and_gives_back_signals(sb):
    script = "trap -p; trap 'echo caught' USR1; kill -USR1 $$; trap - USR1; kill -USR1 $$; echo alive"
    result = sb.run(script)
    assert (result.stdout, result.exit_code) == ("caught\n", 138)
