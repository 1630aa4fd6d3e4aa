"""Enforces NetworkPolicy objects on the test cluster's node with nftables, for as long as the file `enforce` exists.

It stands in for a network plugin, and knows what warmcell writes: matchLabels, IPv4 blocks, and ports by number,
range or name. As Kubernetes specifies, the node itself reaches every pod. It runs in the cluster's folder.

A namespace's label `enforcer` gives it the faults of another plugin:

    aws     as AWS's agent, the pods whose names are the same but for the last "-part" get the sum of their policies;
            and as EKS's manual warns, a pod with no owner gets none
    leaky   all its pods get the sum of their policies
"""

import json
import ssl
import subprocess
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any

Object = dict[str, Any]
Faults = dict[str, str | None]  # by namespace
SERVER = "https://10.200.0.1:6443"
POD_RANGE = "10.244.0.0/16"
TOKEN = Path("pki/tokens.csv").read_text().splitlines()[-1].split(",")[0]
changed = threading.Event()


def get(path: str) -> Any:
    request = urllib.request.Request(SERVER + path, headers={"Authorization": f"Bearer {TOKEN}"})
    return urllib.request.urlopen(request, context=ssl.create_default_context(cafile="pki/api.crt"))


class Mirror:
    def __init__(self, path: str) -> None:
        self.path = path
        self.objects: dict[str, Object] | None = None
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        while True:
            try:
                listing = json.load(get(self.path))
                self.objects = {item["metadata"]["uid"]: item for item in listing["items"]}
                changed.set()
                for line in get(f"{self.path}?watch=true&resourceVersion={listing['metadata']['resourceVersion']}"):
                    event = json.loads(line)
                    uid = event["object"]["metadata"]["uid"]
                    others = {key: value for key, value in self.objects.items() if key != uid}
                    self.objects = others if event["type"] == "DELETED" else others | {uid: event["object"]}
                    changed.set()
            except Exception:  # the API server is away, or has forgotten that version
                time.sleep(0.2)


def selects(selector: Object, labels: Object) -> bool:
    return bool(selector.get("matchLabels", {}).items() <= labels.items())


def matching(pods: list[Object], namespace: str, selector: Object) -> list[Object]:
    inside = (pod for pod in pods if pod["metadata"]["namespace"] == namespace)
    return [pod for pod in inside if selects(selector, pod["metadata"].get("labels", {}))]


def group_of(pod: Object, fault: str | None) -> str:
    name: str = pod["metadata"]["name"]
    return "" if fault == "leaky" else name.rsplit("-", 1)[0] if fault == "aws" else name


def governed_by(policy: Object, pods: list[Object], faults: Faults) -> list[Object]:
    namespace = policy["metadata"]["namespace"]
    fault = faults.get(namespace)
    seen = [pod for pod in pods if fault != "aws" or pod["metadata"].get("ownerReferences")]
    groups = {group_of(pod, fault) for pod in matching(seen, namespace, policy["spec"]["podSelector"])}
    return [pod for pod in matching(seen, namespace, {}) if group_of(pod, fault) in groups]


def ends_of(peers: list[Object], pods: list[Object]) -> list[tuple[str, Object]]:
    """Each address or range, with the pod that has it, if one does."""
    ends: list[tuple[str, Object]] = [] if peers else [("0.0.0.0/0", {})]
    for peer in peers:
        if "ipBlock" in peer:
            ends += [(peer["ipBlock"]["cidr"], {})] if ":" not in peer["ipBlock"]["cidr"] else []
        else:
            namespace = peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
            ends += [(pod["status"]["podIP"], pod) for pod in matching(pods, namespace, peer["podSelector"])]
    return ends


def port_tests(ports: list[Object], target: Object) -> list[str]:
    containers = target.get("spec", {}).get("containers", [])
    named = {port.get("name"): port["containerPort"] for each in containers for port in each.get("ports", [])}
    numbers = [(port, named.get(port["port"], port["port"])) for port in ports]
    tests = [f"{p['protocol'].lower()} dport {n}-{p.get('endPort', n)}" for p, n in numbers if isinstance(n, int)]
    return tests if ports else [""]


def chain(direction: str, pods: list[Object], policies: list[Object], faults: Faults) -> str:
    own, other, key = ("saddr", "daddr", "to") if direction == "egress" else ("daddr", "saddr", "from")
    lines, closed = [], set()
    for policy in (policy for policy in policies if direction.title() in policy["spec"]["policyTypes"]):
        for pod in governed_by(policy, pods, faults):
            closed.add(address := pod["status"]["podIP"])
            for rule in policy["spec"].get(direction, []):
                for end, peer in ends_of(rule.get(key, []), pods):
                    tests = port_tests(rule.get("ports", []), peer if direction == "egress" else pod)
                    lines += [f"ip {own} {address} ip {other} {end} {test} return" for test in tests]
    for address in (pod["status"]["podIP"] for pod in pods):
        lines.append(f"ip {own} {address} {'goto refuse' if address in closed else 'return'}")
    lines.append(f"ip {own} 10.244.0.1 return; ip {own} {POD_RANGE} drop")  # a pod that it has not heard of
    return f"chain {direction}_rules {{\n" + "\n".join(lines) + "\n}\n"


def load(table: str) -> None:
    script = f"table ip policies\ndelete table ip policies\n{table}"
    subprocess.run(["nft", "-f", "-"], input=script, text=True, check=True)


def table_for(pods: list[Object], policies: list[Object], namespaces: list[Object]) -> str:
    faults = {each["metadata"]["name"]: each["metadata"].get("labels", {}).get("enforcer") for each in namespaces}
    running = [pod for pod in pods if "podIP" in pod["status"] and pod["status"]["phase"] in ("Pending", "Running")]
    jumps = "ct state established,related accept; jump egress_rules; jump ingress_rules"
    hooks = (f"chain {h} {{ type filter hook {h} priority 10; {jumps}; }}\n" for h in ("input", "forward"))
    refuse = "chain refuse { meta l4proto tcp reject with tcp reset; reject; }\n"
    rules = chain("egress", running, policies, faults) + chain("ingress", running, policies, faults)
    return f"table ip policies {{\n{refuse}{rules}{''.join(hooks)}}}\n"


def main() -> None:
    paths = "/api/v1/pods", "/apis/networking.k8s.io/v1/networkpolicies", "/api/v1/namespaces"
    mirrors = [Mirror(path) for path in paths]
    loaded = ""
    while Path("enforce").exists():
        if changed.wait(0.1) and all(mirror.objects is not None for mirror in mirrors):
            changed.clear()
            table = table_for(*(list((mirror.objects or {}).values()) for mirror in mirrors))
            if table != loaded:
                load(loaded := table)
                Path("enforcing").touch()
    load("")
    Path("enforcing").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
