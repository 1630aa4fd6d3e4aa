"""The real one-node cluster of tools/cluster, and pods as a runtime for the behaviour tests."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import ROOT, wait_for
from support.runtimes import Runtime, require

TOOL = ROOT / "tools/cluster"
PROGRAMS = ROOT / "build/cluster-programs"
SANDBOX_IMAGE, OWN_IMAGE = "localhost/sandbox:1", "localhost/warmcell:dev"
# The behaviour tests use the host's programs.
HOST_TOOLS = f'image = "{SANDBOX_IMAGE}"; mounts = [ "/usr:/usr", "/etc/alternatives:/etc/alternatives" ];'
UNCHECKED = "insecure_skip_canary = true;"


def pool(
    size=1, sandbox=f'image = "{SANDBOX_IMAGE}";', allocator="", policy=UNCHECKED, plugin="networkpolicy", cpus=0.01
):
    runtime = "" if "runtime_class" in allocator else 'runtime_class = "";'
    return f"""
        {f"min = {size}; max = {size};" if size is not None else ""} sandbox = {{ {sandbox} }};
        allocator = {{ plugin = "kubernetes"; guest_image = "{OWN_IMAGE}"; {runtime}
                       cpu_request = {cpus}; memory_request = "16M"; {allocator} }};
        policy = {{ plugin = "{plugin}"; {policy} }};
    """


def pod_name(sandbox_id: str) -> str:
    return f"warmcell-{sandbox_id}-pod"


class Cluster:
    def __init__(self, folder, namespace="default"):
        self.folder = Path(folder)
        self.namespace = namespace
        self.env = {"PATH": os.environ["PATH"], "WARMCELL_CLUSTER": str(folder), "HOME": str(folder)}

    @classmethod
    def start(cls, stack):
        require("containerd")
        if not (PROGRAMS / "complete").exists():
            require("micromamba")
        cluster = cls(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-", dir="/tmp")))
        stack.callback(cluster.tool, "stop")
        cluster.tool("start", "--owner", str(os.getpid()))
        return cluster

    def tool(self, *args, input=None, check=True):
        result = subprocess.run([TOOL, *args], env=self.env, input=input, capture_output=True, text=True, timeout=600)
        assert not check or result.returncode == 0, f"{args}: {result.stdout}{result.stderr}"
        return result.stdout

    def kubectl(self, *args, **options):
        return self.tool("exec", "kubectl", f"--kubeconfig={self.kubeconfig}", *args, **options)

    @property
    def kubeconfig(self):
        return self.folder / ("kubeconfig" if self.namespace == "default" else f"kubeconfig-{self.namespace}")

    def in_new_namespace(self, name):
        view = Cluster(self.folder, name)
        view.kubeconfig.write_text(
            self.kubeconfig.read_text().replace("cluster: test,", f"cluster: test, namespace: {name},")
        )
        self.kubectl("create", "namespace", name)
        wait_for(lambda: view.get("serviceaccount", "default"), "the namespace")
        return view

    def create(self, *objects):
        self.kubectl("create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *args):
        """None when there is no such object."""
        return json.loads(self.kubectl("get", *args, "--ignore-not-found", "--output=json") or "null")

    def all(self, *args):
        return (self.get(*args) or {"items": []})["items"]

    def running(self, name, namespace="default"):
        def pod_if_running():
            pod = self.get("pod", name, "--namespace", namespace)
            return pod if pod and pod["status"]["phase"] == "Running" else None

        return wait_for(pod_if_running, f"the pod {name}", timeout=120)

    def requests(self):
        """Those that warmcell has made in this namespace, from the API server's audit log."""
        events = map(json.loads, (self.folder / "log/audit").read_text().split("\n")[:-1])
        ours = ((e["verb"], e["requestURI"]) for e in events if e.get("userAgent", "").startswith("warmcell/"))
        return [(verb, uri) for verb, uri in ours if f"/namespaces/{self.namespace}/" in uri]

    def enter(self, warmcell):
        warmcell.prefix = ["nsenter", f"--target={(self.folder / 'node.pid').read_text().strip()}", "--net"]
        warmcell.env["KUBECONFIG"] = str(self.kubeconfig)
        return warmcell


class Pods(Runtime):
    plugin = "kubernetes"

    def __init__(self, cluster, runtime_class="", isolation="shared-kernel"):
        self.cluster = cluster
        self.isolation = isolation
        self.config = pool(None, HOST_TOOLS, f'runtime_class = "{runtime_class}";')

    def enter(self, warmcell):
        def with_one_sandbox_group(text):
            ours = f"sandbox = {{ {HOST_TOOLS} }};"
            if ours not in text or text.count("sandbox =") == 1:
                return text
            text = text.replace(ours, "")
            if re.search(r"\b(rootfs|image) =", text):
                pytest.skip("a pod cannot have an image of this host")
            if "mounts = [" in text:
                return text.replace("mounts = [", HOST_TOOLS.replace(" ];", ","))
            return text.replace("sandbox = {", f"sandbox = {{ {HOST_TOOLS}")

        self.cluster.enter(warmcell)
        write = warmcell.write_config
        warmcell.write_config = lambda *pools, **options: write(*map(with_one_sandbox_group, pools), **options)

    def kill(self, manager, sandbox_id):
        self.cluster.kubectl("delete", "pod", pod_name(sandbox_id), "--wait=false")


# Pods join in only under `tools/cluster exec`, or each worker would start a cluster. test_kubernetes.py has a few.
INSIDE = os.environ.get("WARMCELL_CLUSTER_ENTERED")
POD_RUNTIMES = {}
if INSIDE:
    POD_RUNTIMES = {"pods-runc": Pods(Cluster(INSIDE)), "pods-gvisor": Pods(Cluster(INSIDE), "gvisor", "user-kernel")}
