"""Pods on a real cluster, which all of these tests share. Its policies have no effect until the first turns that on."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import test_commands
import test_files
import test_fuse
import test_isolation
import test_lazy_commit
import test_leases
from conftest import BUILDS, own_folder
from support.cluster import HOST_TOOLS, OWN_IMAGE, SANDBOX_IMAGE, UNCHECKED, Cluster, Pods, pod_name, pool
from support.harness import ROOT, Manager, Sandbox, wait_for
from support.relay import relay_channels
from support.world import allowing, reach

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]
WARM = 3
PATIENTLY = ("--wait", "2m")
CILIUM_CRD = ROOT.parent / "shared/data/cilium/ciliumnetworkpolicies.yaml"
SERVICE = "echo.tools.svc.cluster.local"
ECHO = """
import socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self): self.request.send(self.request.recv(99))
for port in 8001, 8002, 8003, 8004:
    threading.Thread(target=socketserver.ThreadingTCPServer(("", port), Echo).serve_forever).start()
"""


def manifest(kind, name, labels=None, api="v1", **rest):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "labels": labels}} | rest


def pod(name, labels=None, volumes=None, **container):
    spec = {"containers": [{"name": name, "image": SANDBOX_IMAGE} | container], "volumes": volumes}
    return manifest("Pod", name, labels, spec=spec | {"restartPolicy": "Never"})


def traces_on_host():
    """What a kubelet or a network plugin would change."""
    settings = "vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys"
    values = [Path("/proc/sys", name).read_text() for name in [*settings.split(), "net/ipv4/ip_forward"]]
    listing = subprocess.check_output("PATH=/usr/sbin:$PATH; nft list tables; ip route; hostname", shell=True)
    return values, listing, list(Path("/sys/fs/cgroup").glob("*/kubepods"))


@pytest.fixture(scope="module")
def cluster():
    before = traces_on_host()
    with contextlib.ExitStack() as stack:
        started = Cluster.start(stack)
        assert traces_on_host() == before
        cgroup = Path(f"/proc/{(started.folder / 'node.pid').read_text().strip()}/cgroup").read_text().split("/")[-1]
        ports = [{"name": "a", "port": 80, "targetPort": 8001}, {"name": "b", "port": 81, "targetPort": "second"}]
        named = [{"name": "second", "containerPort": 8002}]
        started.in_new_namespace("tools").create(
            manifest("Service", "echo", spec={"selector": {"app": "echo"}, "ports": ports}),
            pod("echo", {"app": "echo"}, command=["python3", "-c", ECHO], ports=named),
        )
        yield started
    assert cgroup.startswith("warmcell-cluster-") and not list(Path("/sys/fs/cgroup").glob(f"*/{cgroup.strip()}"))


@pytest.fixture(autouse=True)
def beside_the_runtime(cluster, warmcell, monkeypatch):
    with contextlib.ExitStack() as stack:
        relay_channels(cluster.enter(warmcell), monkeypatch, stack)
        yield


@pytest.fixture(scope="module")
def build():
    """The chart's image has the plain one."""
    return BUILDS["sanitized"]


@pytest.fixture(scope="module")
def first_manager(build, cluster):
    echo = cluster.running("echo", "tools")["status"]["podIP"]
    egress = f'always = [ "{echo}:8004" ]; permit = [ "*.cluster.local:1-999", "10.0.0.0/8:1-9999", "*.a.test" ];'
    with own_folder(build) as cli:
        cli.use(Pods(cluster))
        settings = pool(WARM, HOST_TOOLS + 'disk = "64M"; memory = "128M";', policy="", cpus=0.1)
        running = Manager(cli, f"{settings} egress = {{ {egress} }};")
        yield running
        stop(running)
        assert cluster.all("pods,networkpolicies", "--selector=warmcell/owner") == []


def beside_the_others(scenario):
    """A pod's start and end are mostly waits for the kubelet, so a test with a manager of its own runs in a thread.

    It gets a namespace of its own, a CLI there, and a way to serve pools.
    """

    def test(scenarios):
        scenarios[scenario].result()

    test.scenario = scenario
    return test


def play(scenario, build, cluster):
    with own_folder(build) as cli, contextlib.ExitStack() as stack:

        def serve(*pools):
            manager = Manager(cli, *pools)
            stack.callback(stop, manager)
            return manager

        own = cluster.in_new_namespace(cli.folder.name.replace("_", "0"))
        scenario(own, own.enter(cli), serve)
        stack.close()
        assert own.all("pods,networkpolicies", "--selector=warmcell/owner") == []


def stop(manager):
    assert manager.stop() == 0, manager.log


@pytest.fixture(scope="module")
def scenarios(build, cluster, request):
    """Policies are enforced from here on."""
    cluster.tool("enforce", "on")
    chosen = [item.function.scenario for item in request.session.items if hasattr(item.function, "scenario")]
    with ThreadPoolExecutor(2) as threads:
        yield {scenario: threads.submit(play, scenario, build, cluster) for scenario in chosen}


@pytest.fixture(scope="module")
def manager(first_manager, scenarios):
    wait_for(lambda: first_manager.pool()["ready"], "the pool to open", timeout=180)
    return first_manager


@pytest.fixture(scope="module")
def used_sandbox(manager):
    return manager.claim("--ttl", "1h")


@pytest.fixture
def sandbox(used_sandbox):
    """A pod takes seconds, so the tests share one."""
    yield used_sandbox
    used_sandbox.sh("kill -9 -1; cd /workspace; chmod -R u+rwx .; find . /tmp -mindepth 1 -delete")


def let_go(manager, *sandbox_ids):
    """A release would wait until the pod is gone."""
    for sandbox_id in sandbox_ids:
        manager.warmcell("renew", sandbox_id, "--ttl", "100ms")
    wait_for(lambda: not manager.leases().keys() & sandbox_ids, "the leases to end")


def is_full(manager):
    return manager.wait_until(ready=WARM, provisioning=0, destroying=0)


def sandbox_pods(cluster, *more):
    found = cluster.all("pods", "--selector=warmcell/sandbox", *more)
    return {pod["metadata"]["labels"]["warmcell/sandbox"]: pod for pod in found}


def ready_pods(manager, cluster):
    is_full(manager)
    leased = manager.leases()
    return {name: each for name, each in sandbox_pods(cluster).items() if name not in leased}


def test_canary_shuts_the_pool_until_the_cluster_enforces_policies(first_manager, cluster, request):
    wait_for(lambda: "does not enforce NetworkPolicy" in (first_manager.pool()["last_error"] or ""), "the canary")
    assert "does not enforce" in first_manager.warmcell("claim", "--wait", "100ms", status=1).err
    assert first_manager.pool()["ready"] == 0
    assert request.getfixturevalue("sandbox").sh("echo open") == "open\n"


def test_command_gets_the_images_variables_an_account_and_one_disk(sandbox):
    assert sandbox.sh('echo "$PATH $HOME $(id -un) $(id -un 1)"') == "/usr/bin:/testbed /home/user user daemon\n"
    assert "KUBERNETES" not in sandbox.sh("env")
    writable = sandbox.sh(
        r"find / \( -path /proc -o -path /usr \) -prune -o -writable \( -type d -o -type f \) -print; :"
    )
    assert set(writable.split()) == {"/workspace", "/tmp", "/var/tmp", "/home/user", "/dev/shm", "/dev/mqueue"}
    sandbox.sh("head -c 40M /dev/zero >/tmp/a")
    assert "No space left" in sandbox.exec("-c", "head -c 40M /dev/zero >/workspace/b", status=1).err
    for hidden in ("/.warmcell/guest/secret/bootstrap", "/.warmcell/guest/warmcell-guest", "/etc/shadow"):
        assert "Permission denied" in sandbox.exec("--", "cat", hidden, status=1).err
    sandbox.sh("test -e /var/run/secrets -o -e /run/secrets", status=1)


# From the allocator suite. docs/kubernetes.md says how to run the rest.
test_scripts = test_commands.test_each_script_is_a_process_of_its_own
test_bytes = test_commands.test_bytes_pass_unaltered_in_both_directions
test_trees = test_files.test_tree_keeps_its_content_modes_symlinks_and_names
test_file_roots = test_files.test_paths_cannot_lead_out_of_the_file_roots
test_pinned_certificate = test_fuse.test_only_the_pinned_certificate_is_admitted
test_lazy_commit_order = test_lazy_commit.test_slow_early_export_and_cd_lose_to_a_fast_later_unset
sb = test_lazy_commit.sb
test_manager_is_off_the_data_path = test_fuse.test_commands_and_files_go_on_while_the_manager_is_stopped
test_guest_is_out_of_reach = test_isolation.test_command_cannot_read_signal_or_trace_the_guest
test_no_capabilities = test_isolation.test_command_has_no_capability_and_cannot_gain_one
test_deleted_pod_ends_its_lease = test_leases.test_sandbox_that_dies_ends_its_lease_and_frees_its_key


def test_rules_open_what_they_name_and_die_with_the_pod(manager, cluster):
    echo = cluster.running("echo", "tools")["status"]["podIP"]
    service = cluster.get("service", "echo", "--namespace=tools")["spec"]["clusterIP"]
    sandbox = manager.claim(*allowing(f"{SERVICE}:81", f"{echo}:8003"))
    name, its_pod = f"warmcell-{sandbox.id}", pod_name(sandbox.id)
    targets = [f"{service}:80", f"{service}:81", f"{echo}:8003", f"{echo}:8004", "10.96.0.1:443"]

    def expect(*opened):
        wanted = {target: "open" if target in (*opened, f"{echo}:8004") else "refused" for target in targets}
        wait_for(lambda: reach(sandbox, *targets) == wanted, wanted)

    expect(f"{service}:81", f"{echo}:8003")
    [owner] = cluster.get("networkpolicy", name)["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"]) == ("Pod", cluster.get("pod", its_pod)["metadata"]["uid"])
    assert cluster.get("secret", its_pod)["metadata"]["ownerReferences"] == [owner]

    manager.warmcell("allow", sandbox.id, SERVICE, "missing.tools.svc.cluster.local")
    expect(f"{service}:80")
    assert "cannot open the service missing.tools" in manager.pool()["last_error"]
    manager.warmcell("allow", sandbox.id, f"{SERVICE}:99")  # no such port must not mean every port
    assert cluster.get("networkpolicy", name) is None
    expect()

    for rule, words in (("b.a.test", "cannot enforce a rule by name"), ("*.svc.cluster.local", "must be one service")):
        assert words in manager.warmcell("allow", sandbox.id, rule, status=1).err
    manager.warmcell("allow", sandbox.id, "10.96.0.1:443", "10.200.0.1:6443")
    expect("10.96.0.1:443")
    sandbox.release()
    assert cluster.get("pod", its_pod) is None and cluster.get("networkpolicy", name) is None
    wait_for(lambda: cluster.get("secret", its_pod) is None, "the secret to go")


def test_bootstrap_port_is_closed_to_other_pods(manager, cluster):
    address = next(iter(ready_pods(manager, cluster).values()))["status"]["podIP"]
    program = f"import socket; print([socket.socket().connect_ex(('{address}', p)) == 0 for p in (17441, 17442)])"
    assert cluster.kubectl("exec", "--namespace=tools", "echo", "--", "python3", "-c", program) == "[False, True]\n"


def test_deleted_base_policy_is_put_back(manager, cluster):
    [before] = cluster.all("networkpolicies", "--selector=warmcell/owner,!warmcell/sandbox")
    name = before["metadata"]["name"]
    for damage in (["patch", "--type=merge", '--patch={"spec": {"egress": [{}]}}'], ["delete", "--wait=false"]):
        cluster.kubectl(*damage, "networkpolicy", name)
        wait_for(lambda: (cluster.get("networkpolicy", name) or {}).get("spec") == before["spec"], "the repair")


def test_ready_pod_that_is_deleted_is_replaced_and_never_handed_out(manager, cluster):
    ready = ready_pods(manager, cluster)
    spared = sorted(ready)[0]
    labels = {"warmcell/owner": "0123456789abcdef", "warmcell/sandbox": "0123456789abcdef"}
    foreign = pod("warmcell-0123456789abcdef", labels, image="absent", imagePullPolicy="Never")
    cluster.create(foreign)
    cluster.kubectl("delete", "pod", "--wait=false", *(pod_name(name) for name in ready if name != spared))
    claimed = [manager.claim(), manager.claim(*PATIENTLY)]
    assert claimed[0].id == spared and claimed[1].id not in ready
    assert [sandbox.sh("echo alive") for sandbox in claimed] == ["alive\n"] * 2
    assert "deletionTimestamp" not in cluster.get("pod", foreign["metadata"]["name"])["metadata"]
    cluster.kubectl("delete", "pod", "--force", foreign["metadata"]["name"])
    let_go(manager, *(sandbox.id for sandbox in claimed))


def test_sandbox_that_passes_its_memory_loses_the_command_or_is_told_why(sandbox):
    result = sandbox.exec("--", "python3", "-c", "x = b'x' * (400 << 20)", status=None)
    assert result.returncode == 137 or "out of memory" in result.err


def install_chart(cluster):
    """On a volume as most provisioners make one, and at the strictest Pod Security level."""
    folder = cluster.folder / "volume"
    folder.mkdir()
    folder.chmod(0o777)
    here = {"key": "kubernetes.io/hostname", "operator": "Exists"}
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": str(folder)}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
    cluster.create(
        manifest("PersistentVolume", "state", spec=volume),
        manifest("Namespace", "system", labels={"pod-security.kubernetes.io/enforce": "restricted"}),
    )
    settings = {
        "min": 2,
        "max": 2,
        "capacity": 2,
        "sandbox": {"image": SANDBOX_IMAGE},
        "allocator": {"memory_request": "16M"},
    }
    values = {
        "image": dict(zip(("repository", "tag"), OWN_IMAGE.split(":"), strict=True)),
        "runtimeClass": {"name": ""},
        "serviceNamespaces": ["tools"],
        "pools": {"default": settings | {"egress": {"permit": ["*.cluster.local"]}}},
    }
    helm = ["exec", "helm", "install", "warmcell", ROOT / "deploy/chart", "--namespace=system", "--values=-"]
    cluster.tool(*helm, input=json.dumps(values))


@beside_the_others
def test_chart_serves_a_client_in_another_pod_and_leases_outlast_the_managers_pod(cluster, warmcell, serve):
    install_chart(cluster)

    def ready_manager():
        found = cluster.get("pod", "warmcell-0", "--namespace=system")
        return found if found and found["status"].get("containerStatuses", [{}])[0].get("ready") else None

    first = wait_for(ready_manager, "the canaries to open the pool", timeout=180)
    tls = warmcell.folder / "tls"
    cluster.kubectl("cp", "-c", "manager", "system/warmcell-0:/var/lib/warmcell/certs/clients/client", tls)
    cluster.kubectl("create", "secret", "generic", "client", f"--from-file={tls}")
    address = cluster.get("service", "warmcell", "--namespace=system")["spec"]["clusterIP"] + ":7443"
    env = [{"name": "WARMCELL_MANAGER", "value": address}, {"name": "WARMCELL_TLS_DIR", "value": "/tls"}]
    client = {"image": OWN_IMAGE, "args": ["run", "-c", "echo $((6 * 7))"], "env": env}
    client["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    cluster.create(pod("client", volumes=[{"name": "tls", "secret": {"secretName": "client"}}], **client))

    warmcell.env |= {"WARMCELL_MANAGER": address, "WARMCELL_TLS_DIR": str(tls)}
    unreadable = "kubernetes.default.svc.cluster.local"
    sandbox = Sandbox(warmcell, warmcell("claim", *PATIENTLY, *allowing(SERVICE, unreadable)).out.strip())
    assert f"cannot open the service {unreadable}" in warmcell.json("status")["pools"][0]["last_error"]
    wait_for(lambda: cluster.get("pod", "client")["status"]["phase"] not in ("Pending", "Running"), "the client")
    assert cluster.kubectl("logs", "client") == "42\n"

    cluster.kubectl("delete", "pod", "warmcell-0", "--namespace=system", "--grace-period=1")
    second = cluster.running("warmcell-0", "system")
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    wait_for(lambda: warmcell("renew", sandbox.id, "--ttl", "1h", status=None).returncode == 0, "the renewal")
    service = cluster.get("service", "echo", "--namespace=tools")["spec"]["clusterIP"]
    assert reach(sandbox, f"{service}:80", "10.96.0.1:443") == {f"{service}:80": "open", "10.96.0.1:443": "refused"}
    sandbox.release()


# Prints how each way to bind a port ends, for the shim's port and for one that is free.
BINDER = """
import errno, itertools, json, socket as s, sys
def attempt(port, host, *wanted):
    options = [(s.SO_REUSEADDR, 1), (s.SO_REUSEPORT, 1), (s.SO_BINDTODEVICE, b"eth0")]
    with s.socket(s.AF_INET6 if ":" in host else s.AF_INET) as tcp:
        for option in itertools.compress(options, wanted):
            tcp.setsockopt(s.SOL_SOCKET, *option)
        try:
            tcp.bind((host, port))
        except OSError as error:
            return errno.errorcode[error.errno]
        return "bound"
ways = list(itertools.product([sys.argv[1], "::ffff:" + sys.argv[1], "0.0.0.0", "::"], *[(0, 1)] * 3))
print(json.dumps([sorted(set(attempt(port, *way) for way in ways)) for port in (17442, 17449)]))
"""


@beside_the_others
def test_gvisor_pods_run_the_example_from_the_shipped_config(cluster, warmcell, serve):
    for name in ("cilium", "kubernetes"):
        warmcell("check", "--config", ROOT / f"conf/{name}.conf")
    [settings] = re.findall(r"pools = \(\s*\{(.*)\}\s*\);", (ROOT / "conf/kubernetes.conf").read_text(), re.S)
    manager = serve(settings + "capacity = 2;")
    wait_for(lambda: manager.pool()["ready"] == 2, "the pool to fill", timeout=300)
    sandbox = manager.claim()
    assert sandbox.sh("dmesg | grep -cm1 gVisor; unshare -U true || echo refused") == "1\nrefused\n"
    assert manager.pool()["isolation"] == "user-kernel"
    own = sandbox.handle["endpoint"].split(":")[0]
    assert json.loads(sandbox.exec("--", "python3", "-Sc", BINDER, own).out) == [["EADDRINUSE"], ["bound"]]

    argv = [*warmcell.prefix, sys.executable, "-B", ROOT / "examples/agent_turn.py", warmcell.folder / "result"]
    env = warmcell.env | {"PYTHONPATH": str(ROOT / "sdk/python")}
    output = subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=180).stdout
    assert "before the edit, the tests fail" in output and "after it, they pass" in output
    assert "OK" in (warmcell.folder / "result/report.txt").read_text()


@beside_the_others
def test_status_says_what_keeps_a_pool_from_starting(cluster, warmcell, serve):
    cluster.create(manifest("RuntimeClass", "gvisor-in-name", api="node.k8s.io/v1", handler="runc"))
    placed = 'node_selector = [ "pool=sandboxes" ]; tolerations = [ "a=b:NoSchedule", "c" ]; labels = [ "test=new" ];'
    cases = {
        "ErrImageNeverPull": pool(sandbox='image = "localhost/absent:1";', allocator='image_pull_policy = "Never";'),
        "cannot use the RuntimeClass kata": pool(allocator='runtime_class = "kata";'),
        'has the handler "runc"': pool(allocator='runtime_class = "gvisor-in-name";'),
        "guards the namespace tools": pool(policy=UNCHECKED + 'namespace = "tools";'),
        "even with a rule for it": pool(policy='manager_address = "10.200.0.1"; manager = "192.0.2.1";'),
        "waits for a node": pool(allocator=placed) + "capacity = 1;",
    }
    manager = serve(*(f'name = "p{index}"; {settings}' for index, settings in enumerate(cases.values())))
    for index, words in enumerate(cases):
        wait_for(lambda: words in (manager.pool(index)["last_error"] or ""), words)  # noqa: B023

    [(pending, waiting)] = sandbox_pods(cluster, "--selector=test=new").items()
    assert waiting["spec"]["tolerations"][:2] == [
        {"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"},
        {"key": "c", "operator": "Exists"},
    ]
    cluster.kubectl("label", "node", "node", "pool=sandboxes")  # as if an autoscaler had added it
    assert manager.claim(*PATIENTLY, "--pool", f"p{len(cases) - 1}").id == pending


@beside_the_others
def test_leases_and_their_rules_outlast_a_killed_manager_and_nothing_else_does(cluster, warmcell, serve):
    echo = cluster.running("echo", "tools")["status"]["podIP"]
    egress = f'egress = {{ permit = [ "{echo}:1-9999" ]; }};'
    manager = serve(pool(3) + egress + "capacity = 3;")
    kept, deleted = (manager.claim(*PATIENTLY, *allowing(f"{echo}:8001")) for _ in range(2))
    manager.kill()
    [orphan] = sandbox_pods(cluster).keys() - {kept.id, deleted.id}
    cluster.kubectl("delete", "pod", "--wait=false", pod_name(deleted.id))
    rules = cluster.get("networkpolicy", f"warmcell-{kept.id}")
    labels = rules["metadata"]["labels"] | {"warmcell/sandbox": "f" * 16}
    cluster.create(rules | {"metadata": {"name": f"warmcell-{'f' * 16}", "labels": labels}})

    manager.configure(pool(0) + egress)
    manager.start()
    manager.wait_until(leased=1, leased_outdated=0, destroying=0)
    left = ["pods,networkpolicies", "--selector=warmcell/sandbox"]
    wanted = [pod_name(kept.id), f"warmcell-{kept.id}"]
    wait_for(lambda: [each["metadata"]["name"] for each in cluster.all(*left)] == wanted, orphan)
    assert list(manager.leases()) == [kept.id] and cluster.get("networkpolicy", f"warmcell-{kept.id}") == rules

    def reaches_only(port):
        wanted = {f"{echo}:{each}": "open" if each == port else "refused" for each in (8001, 8002)}
        wait_for(lambda: reach(kept, *wanted) == wanted, wanted)

    reaches_only(8001)
    manager.warmcell("allow", kept.id, f"{echo}:8002")
    reaches_only(8002)


@beside_the_others
def test_rules_stay_with_their_sandbox_where_pods_are_grouped_by_name_and_need_an_owner(cluster, warmcell, serve):
    cluster.kubectl("label", "namespace", cluster.namespace, "enforcer=aws")
    echo = cluster.running("echo", "tools")["status"]["podIP"]
    manager = serve(pool(2, policy="") + f'egress = {{ permit = [ "{echo}:1-9999" ]; }}; capacity = 2;')
    wait_for(lambda: manager.pool()["ready"] == 2, "the pool to open", timeout=180)
    targets = [f"{echo}:8001", f"{echo}:8002"]
    sandboxes = [manager.claim(*allowing(target)) for target in targets]
    for sandbox, own in zip(sandboxes, targets, strict=True):
        wait_for(lambda: reach(sandbox, own) == {own: "open"}, own)  # noqa: B023
    assert [list(reach(sandbox, *targets).values()) for sandbox in sandboxes] == [
        ["open", "refused"],
        ["refused", "open"],
    ]


@beside_the_others
def test_canary_shuts_the_pool_while_one_pods_rules_open_for_its_neighbour(cluster, warmcell, serve):
    cluster.kubectl("label", "namespace", cluster.namespace, "enforcer=leaky")
    manager = serve(pool(policy=""))
    first, second = wait_for(lambda: len(found := sandbox_pods(cluster)) == 2 and found.values(), "two canaries")
    trial = {"warmcell/trial": first["metadata"]["labels"]["warmcell/trial"]}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": trial}}
    for canary in first, second:
        assert trial.items() <= canary["metadata"]["labels"].items()
        assert canary["spec"]["affinity"]["podAffinity"] == {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    wait_for(lambda: "open for others on its node" in (manager.pool()["last_error"] or ""), "the verdict", timeout=180)
    assert manager.pool()["created"] == 0

    cluster.kubectl("label", "namespace", cluster.namespace, "enforcer-")
    assert "affinity" not in cluster.get("pod", pod_name(manager.claim(*PATIENTLY).id))["spec"]


@beside_the_others
def test_lease_on_a_pod_of_the_first_release_is_adopted_changed_and_removed(cluster, warmcell, serve):
    echo = cluster.running("echo", "tools")["status"]["podIP"]
    manager = serve(pool() + f'egress = {{ permit = [ "{echo}:1-9999" ]; }}; capacity = 1;')
    sandbox = manager.claim(*PATIENTLY, "--ttl", "1h")
    manager.kill()
    # That release gave a pod no owner, and no suffix to its name.
    name, labels = f"warmcell-{sandbox.id}", sandbox_pods(cluster)[sandbox.id]["metadata"]["labels"]
    cluster.kubectl("delete", "pod", pod_name(sandbox.id))
    old = pod("sandbox", labels, command=["python3", "-c", ECHO])
    old["metadata"]["name"], old["spec"]["terminationGracePeriodSeconds"] = name, 1
    cluster.create(old)
    uid = cluster.running(name, cluster.namespace)["metadata"]["uid"]

    def connects():
        program = f"import socket; print(socket.socket().connect_ex(('{echo}', 8001)))"
        return cluster.kubectl("exec", name, "--", "python3", "-c", program) == "0\n"

    manager.start()
    manager.wait_until(leased=1)
    wait_for(lambda: "karpenter.sh/do-not-disrupt" in json.dumps(cluster.get("pod", name)), "the leased pod's mark")
    assert not connects()
    manager.warmcell("allow", sandbox.id, f"{echo}:8001")
    wait_for(connects, "the rule to open")
    [owner] = cluster.get("networkpolicy", name)["metadata"]["ownerReferences"]
    assert (owner["name"], owner["uid"]) == (name, uid)
    sandbox.release()
    assert cluster.get("pod", name) is None and cluster.get("networkpolicy", name) is None


def ports(*ranges):
    return [{"ports": [{"protocol": p, "port": str(n)} | ({"endPort": e[0]} if e else {}) for p, n, *e in ranges]}]


@beside_the_others
def test_cilium_objects_pass_its_crd_and_say_what_the_rules_say(cluster, warmcell, serve):
    if not CILIUM_CRD.exists():
        pytest.skip("Cilium's CRD is not in ../shared/data")
    peers = 'manager = "system:app=manager"; clients = [ "agents", "192.0.2.0/24" ];'
    permit = '"*.test:1-9999", "*.cluster.local", "198.51.100.0/24:1-99/udp", "[2001:db8::/32]", "172.16.0.0/13"'
    egress = f'egress = {{ always = [ "m.test:443" ]; permit = [ {permit} ]; private = [ "10.128.0.0/9" ]; }};'
    manager = serve(
        pool(plugin="cilium", policy=UNCHECKED + peers) + egress, 'name = "bare";' + pool(0, plugin="cilium")
    )
    wait_for(lambda: "install Cilium" in (manager.pool()["last_error"] or ""), "the missing CRD to show")
    cluster.kubectl("create", "-f", CILIUM_CRD)

    many = [f"many.test:{port}" for port in range(1, 42)]
    rules = ["a.test", "*.b.test:8000-8099", "m.test:443", SERVICE, "198.51.100.7:53/udp", "[2001:db8::/48]:443", *many]
    sandbox = manager.claim(*PATIENTLY, *allowing(*rules))
    own = cluster.get("ciliumnetworkpolicy", f"warmcell-{sandbox.id}")
    claimed = cluster.get("pod", pod_name(sandbox.id))["metadata"]
    owner = {"warmcell/owner": claimed["labels"]["warmcell/owner"]}

    def lookups(*names):
        resolvers = {"k8s-app": "kube-dns", "k8s:io.kubernetes.pod.namespace": "kube-system"}
        [dns] = ports(("UDP", 53), ("TCP", 53))
        return {"toEndpoints": [{"matchLabels": resolvers}], "toPorts": [dns | {"rules": {"dns": list(names)}}]}

    a, b, c = {"matchName": "a.test"}, {"matchPattern": "**.b.test"}, {"matchName": "many.test"}
    assert own["metadata"]["ownerReferences"][0]["uid"] == claimed["uid"]
    assert own["spec"] == {
        "endpointSelector": {"matchLabels": owner | {"warmcell/sandbox": claimed["labels"]["warmcell/sandbox"]}},
        "egress": [
            {"toFQDNs": [a], "toPorts": ports(("TCP", 80), ("TCP", 443))},
            {"toFQDNs": [b], "toPorts": ports(("TCP", 8000, 8099))},
            {
                "toServices": [{"k8sService": {"serviceName": "echo", "namespace": "tools"}}],
                "toPorts": ports(("TCP", 8001)),
            },
            {"toCIDR": ["198.51.100.7/32"], "toPorts": ports(("UDP", 53))},
            {"toCIDR": ["2001:db8::/48"], "toPorts": ports(("TCP", 443))},
            {"toFQDNs": [c], "toPorts": ports(*(("TCP", n) for n in range(1, 41))) + ports(("TCP", 41))},
            lookups(a, b, {"matchName": SERVICE}, c),
        ],
    }

    base_policy = {each["metadata"]["name"]: each["spec"] for each in cluster.all("ciliumnetworkpolicies")}
    del base_policy[own["metadata"]["name"]]
    spec = base_policy.pop(f"warmcell-pool-{owner['warmcell/owner']}")
    namespace = "k8s:io.kubernetes.pod.namespace"
    assert spec["endpointSelector"] == {"matchLabels": owner}
    assert spec["ingress"] == [
        {"fromEndpoints": [{"matchLabels": {"app": "manager", namespace: "system"}}], "toPorts": ports(("TCP", 17441))},
        {"fromEndpoints": [{"matchLabels": {namespace: "agents"}}], "toPorts": ports(("TCP", 17442))},
        {"fromCIDR": ["192.0.2.0/24"], "toPorts": ports(("TCP", 17442))},
    ]
    mirror = {"matchName": "m.test"}
    assert spec["egress"] == [{"toFQDNs": [mirror], "toPorts": ports(("TCP", 443))}, lookups(mirror)]
    closed = [ipaddress.ip_network(text) for text in spec["egressDeny"][0]["toCIDR"]]
    verdicts = {"169.254.169.254": True, "10.127.255.255": True, "172.24.0.0": True, "fd00:ec2::254": True}
    verdicts |= {"10.128.0.0": False, "172.23.255.255": False, "198.51.100.7": False}
    assert {text: any(ipaddress.ip_address(text) in each for each in closed) for text in verdicts} == verdicts
    assert [bare["egress"] for bare in base_policy.values()] == [[{}]]

    writes = [uri for verb, uri in cluster.requests() if verb in ("create", "patch")]
    assert any("ciliumnetworkpolicies" in uri for uri in writes) and all("Validation=Strict" in uri for uri in writes)


@beside_the_others
def test_pod_dies_with_a_private_manager(cluster, warmcell, serve):
    config = warmcell.write_config(pool(None))
    with warmcell.start("run", "--config", config, "-c", "hostname; sleep 300") as private:
        try:
            name = pod_name(private.stdout.readline().decode().strip().removeprefix("warmcell-"))
            [its_manager] = Path(f"/proc/{private.pid}/task/{private.pid}/children").read_text().split()
            os.kill(int(its_manager), signal.SIGKILL)
            wait_for(lambda: cluster.get("pod", name)["status"]["phase"] == "Succeeded", "the pod to end by itself")
        finally:
            private.kill()
    owner = cluster.get("pod", name)["metadata"]["labels"]["warmcell/owner"]
    cluster.kubectl("delete", "pods,networkpolicies", f"--selector=warmcell/owner={owner}")


def test_idle_pool_makes_no_request_and_claims_outlast_the_api_server(manager, cluster, scenarios):
    wait(scenarios.values())
    is_full(manager)
    before = len(cluster.requests())
    time.sleep(1)  # that nothing happens is no condition to wait for
    assert cluster.requests()[before:] == []

    cluster.tool("api", "off")
    sandbox = manager.claim("--wait", "0s")
    assert sandbox.sh("echo served") == "served\n"
    wait_for(lambda: "did not answer" in (manager.pool()["last_error"] or ""), "status to show the outage")
    cluster.tool("api", "on")

    def annotations():
        return {name: pod["metadata"]["annotations"] for name, pod in sandbox_pods(cluster).items()}

    wait_for(lambda: annotations()[sandbox.id].get("karpenter.sh/do-not-disrupt") == "true", "the leased pod's mark")
    is_full(manager)
    evictable = {name: marks["cluster-autoscaler.kubernetes.io/safe-to-evict"] for name, marks in annotations().items()}
    assert {evictable.pop(name) for name in manager.leases()} == {"false"}
    assert list(evictable.values()) == ["true"] * WARM
    manager.kill_sandbox(sandbox.id)
    wait_for(lambda: sandbox.id not in manager.leases(), "the watch to end the lease")


# It gives a script one second, so it comes when the node is calm.
test_timeout = test_commands.test_timeout_kills_all_that_the_command_started_and_nothing_else
