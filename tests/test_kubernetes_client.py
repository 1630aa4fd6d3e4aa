"""How the Kubernetes plugins find an API server, and deal with one that is busy or has forgotten. No cluster runs."""

import base64
import json
import ssl

import pytest

from support.api_server import ApiServer
from support.cluster import UNCHECKED, pod_name, pool
from support.harness import Manager, wait_for

PODS = "/api/v1/namespaces/default/pods"
ID, OTHER_ID = "00000000000000aa", "00000000000000bb"


def write_kubeconfig(warmcell, cluster, user):
    path = warmcell.folder / "kubeconfig"
    parts = {"context": {"cluster": "a", "user": "a"}, "cluster": cluster, "user": user}
    lists = {f"{kind}s": [{"name": "a", kind: value}] for kind, value in parts.items()}
    path.write_text(json.dumps({"current-context": "a"} | lists))
    warmcell.env["KUBECONFIG"] = str(path)
    return path


@pytest.fixture
def connect(warmcell):
    """Starts a server, and a manager for it."""
    started = []

    def start(user=None, size=0, name="IP:127.0.0.1", prepare=lambda server: None, **cluster):
        server = ApiServer(warmcell.folder, name)
        prepare(server)
        cluster = {"server": server.url, "certificate-authority": "api.crt"} | cluster
        write_kubeconfig(warmcell, cluster, user or {"token": "fixed"})
        started.append((server, Manager(warmcell, pool(size))))
        return started[-1]

    yield start
    for server, manager in started:
        manager.process.kill()
        manager.process.wait()
        server.shutdown()
        server.server_close()


def listing(version, *items, **more):
    return {"metadata": {"resourceVersion": version} | more, "items": items}


def pod(sandbox_id, version="1", **status):
    labels = {"warmcell/sandbox": sandbox_id}
    metadata = {"name": pod_name(sandbox_id), "uid": f"uid-{sandbox_id}", "resourceVersion": version}
    return {"metadata": metadata | {"labels": labels}, "status": status}


def error_of(manager, words):
    wait_for(lambda: words in (manager.pool()["last_error"] or ""), words)


def test_watch_goes_on_from_bookmarks_and_lists_again_only_when_it_must(connect):
    server, _ = connect()
    first = server.next()
    assert first.query["labelSelector"].startswith("warmcell/owner=") and "watch" not in first.query
    first.reply(200, listing("5", **{"continue": "a+b/="}))
    second = server.next()
    assert second.query["continue"] == "a+b/="
    second.reply(200, listing("5"))

    def watch_from(version):
        watch = server.next()
        wanted = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        assert (wanted | {"labelSelector": first.query["labelSelector"]}).items() <= watch.query.items()
        return watch

    def list_again(version):
        request = server.next()
        assert "watch" not in request.query and "continue" not in request.query
        request.reply(200, listing(version))

    bookmark = json.dumps({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}}) + "\n"
    watch_from("5").stream(bookmark[:20], bookmark[20:], '{"type": "ADDED", "obj', None)
    watch_from("9").stream({"type": "ERROR", "object": {"kind": "Status", "code": 410}})
    list_again("20")
    watch_from("20").reply(410, {"message": "too old"})
    list_again("30")
    watch_from("30")


def test_busy_server_is_left_alone_for_as_long_as_it_asks(connect):
    server, manager = connect(size=1)
    server.next().reply(200, listing("1"))
    requests = [server.requests.get(timeout=30) for _ in range(2)]
    [refused] = [request for request in requests if request.method == "POST"]
    refused.reply(429, {"message": "slow down"}, Retry_After=1)
    again = server.next("POST")
    assert again.at - refused.at >= 1 and again.body == refused.body
    again.reply(403, {"message": "exceeded quota"})
    error_of(manager, "403: exceeded quota")


def test_pod_that_vanishes_between_watches_is_noticed_and_strays_are_deleted(connect):
    server, manager = connect(size=1)
    server.next().reply(200, listing("1"))
    requests = {request.method: request for request in (server.requests.get(timeout=30) for _ in range(2))}
    manifest = requests["POST"].body
    own = manifest["metadata"]["labels"]["warmcell/sandbox"]
    requests["POST"].reply(201, pod(own))
    secret = server.next("POST", "/api/v1/namespaces/default/secrets")
    key = secret.body["stringData"]["bootstrap"].split("PRIVATE KEY-----\n")[1][:60]
    assert key not in json.dumps(manifest) and manifest["spec"]["automountServiceAccountToken"] is False
    secret.reply(201, {})

    imitation = pod(OTHER_ID) | {"metadata": pod(OTHER_ID)["metadata"] | {"name": "somebody-elses"}}
    requests["GET"].stream({"type": "ADDED", "object": imitation}, {"type": "ADDED", "object": pod(ID)})
    stray = server.next("DELETE", f"{PODS}/{pod_name(ID)}")
    assert stray.body == {"preconditions": {"uid": f"uid-{ID}"}}
    stray.reply(200, {})

    requests["GET"].stream("not JSON\n")
    server.next().reply(200, listing("7"))
    error_of(manager, f"{pod_name(own)} was deleted")


def test_no_pod_is_made_without_an_owner(connect):
    server, manager = connect(size=1)
    readable, server.namespace = server.namespace, (403, {"message": "forbidden"})
    server.next().reply(200, listing("1"))
    error_of(manager, "its namespace cannot be read")
    assert "watch" in server.next().query and server.requests.empty()
    server.namespace = readable
    [owner] = server.next("POST").body["metadata"]["ownerReferences"]
    assert owner == {"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "uid-default"}


def test_token_file_is_read_again_when_it_is_rotated(connect, warmcell):
    token = warmcell.folder / "token"
    token.write_text("first\n")
    server, _ = connect({"tokenFile": "token"})
    request = server.next()
    token.write_text("second\n")
    request.reply(200, listing("1"))
    assert (request.token, server.next().token) == ("Bearer first", "Bearer second")


def test_program_gives_credentials_again_when_they_expire_or_are_refused(connect, warmcell):
    program = warmcell.folder / "login"
    program.write_text('#!/bin/sh\necho a warning >&2\ncase $KUBERNETES_EXEC_INFO in *beta*) cat "$1/$NAME";; esac\n')
    program.chmod(0o755)

    def issue(token, until):
        (warmcell.folder / "answer").write_text(json.dumps({"status": {"token": token, "expirationTimestamp": until}}))

    issue("expired", "2001-01-01T00:00:00Z")
    command = {"command": "./login", "args": [str(warmcell.folder)], "env": [{"name": "NAME", "value": "answer"}]}
    server, _ = connect({"exec": command | {"apiVersion": "client.authentication.k8s.io/v1beta1"}})
    tokens = []
    for upcoming, status in (("lasting", 200), ("unasked", 410), ("renewed", 401), ("unasked", 200)):
        request = server.next()
        tokens.append(request.token.split()[1])
        issue(upcoming, "2999-01-01T00:00:00.5+01:00")
        request.reply(status, listing("1"))
    assert tokens == ["expired", "lasting", "lasting", "renewed"]


def test_client_certificate_and_server_name_from_a_kubeconfig_are_used(connect, warmcell):
    user = {"client-certificate": "api.crt"}

    def demand_certificate(server):
        server.tls.verify_mode = ssl.CERT_REQUIRED
        server.tls.load_verify_locations(server.certificate)
        user["client-key-data"] = base64.encodebytes(server.key.read_bytes()).decode()

    server, _ = connect(user, name="DNS:api.test", prepare=demand_certificate, **{"tls-server-name": "api.test"})
    assert server.next().token is None


@pytest.mark.plain_only
@pytest.mark.parametrize("settings", [{"name": "DNS:another.test"}, {"certificate-authority": None}], ids=str)
def test_server_with_the_wrong_certificate_gets_no_token(connect, settings):
    server, manager = connect(**settings)
    error_of(manager, "certificate")
    assert server.requests.empty()


def test_mistakes_are_refused_when_the_config_loads(warmcell):
    def refusal(settings):
        return warmcell("check", "--config", warmcell.write_config(settings), status=2).err

    assert "no cluster was found" in refusal(pool())
    good = {"server": "https://127.0.0.1:1"}
    for cluster, user, words in [
        ({"server": "http://127.0.0.1:1"}, {}, "must start with https://"),
        (good | {"insecure-skip-tls-verify": True}, {}, "insecure-skip-tls-verify is refused"),
        (good | {"certificate-authority-data": "???"}, {}, "is not base64"),
        (good, {"as": "admin"}, '"as" is not supported'),
        (good, {"exec": {"command": "no-such-login"}}, '"no-such-login"'),
    ]:
        write_kubeconfig(warmcell, cluster, user)
        assert words in refusal(pool())
    for text, words in [("a: [", "kubeconfig:2"), ("&a [*a]", "nested too deeply"), ("", "no current-context")]:
        write_kubeconfig(warmcell, good, {}).write_text(text)
        assert words in refusal(pool())

    write_kubeconfig(warmcell, good, {})
    for settings, words in [
        (pool(sandbox=""), "needs sandbox.image"),
        (pool(allocator='context = "b";'), 'has no context "b"'),
        (pool(allocator='namespace = "a/../b";'), "cannot be the name of a namespace"),
        (pool(allocator='runtime_class = "fast";'), "names neither gVisor nor Kata"),
        (pool(allocator='tolerations = [ "a=b:Never" ];'), "is not KEY[=VALUE][:EFFECT]"),
        (pool(allocator='node_selector = [ "a" ];'), "is not KEY=VALUE"),
        (pool(policy='clients = [ "a:b" ];'), "is neither ADDRESS"),
        (pool(plugin="nftables", policy=""), "cannot guard any network"),
        (pool() + 'egress = { always = [ "example.com" ]; };', "cannot enforce a rule by name"),
        (pool().split("policy =")[0], "needs a policy"),
    ]:
        assert words in refusal(settings)


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("name", "isolation", "unenforced"), [("gvisor", "user-kernel", ""), ("kata-qemu", "vm", "disk")]
)
def test_runtime_class_decides_the_isolation_and_the_volumes(warmcell, name, isolation, unenforced):
    with ApiServer(warmcell.folder) as server:
        write_kubeconfig(warmcell, {"server": server.url, "certificate-authority": "api.crt"}, {})
        manager = Manager(warmcell, pool(allocator=f'runtime_class = "{name}";', policy=UNCHECKED))
        try:
            handler = {"gvisor": "runsc"}.get(name, name)
            server.next("GET", f"/apis/node.k8s.io/v1/runtimeclasses/{name}").reply(200, {"handler": handler})
            server.next().reply(200, listing("1"))
            [spec] = [r.body["spec"] for r in (server.requests.get(timeout=30) for _ in range(2)) if r.body]
            assert (spec["runtimeClassName"], manager.pool()["isolation"]) == (name, isolation)
            assert ("subPath" in json.dumps(spec)) == (isolation != "vm")  # which Kata lacks
            assert manager.pool()["unenforced_limits"] == unenforced.split()
        finally:
            manager.process.kill()
            manager.process.wait()
            server.shutdown()
