"""Which folder may use which, checked in the includes, in the symbols of each object, and in what is linked."""

import collections
import json
import os
import re
import subprocess
from pathlib import Path

# It is transitive. No plugin may use another.
MAY_USE = {
    "abi": [],
    "proto": [],
    "lib/base": [],
    "lib/rules": ["abi", "lib/base"],
    "lib/io": ["lib/base"],
    "lib/tls": ["lib/base"],
    "lib/channel": ["lib/base"],
    "lib/rpc": ["proto", "lib/io"],
    "lib/rpc_client": ["lib/rpc", "lib/tls"],
    "lib/rpc_server": ["lib/rpc", "lib/tls"],
    "lib/image": ["lib/base"],
    "lib/cgroup": ["lib/base"],
    "lib/plugin": ["abi", "lib/base"],
    "lib/estimator": ["abi", "lib/base"],
    "lib/oci": ["abi", "lib/base"],
    "lib/runsc": ["lib/base"],
    "lib/local": ["lib/cgroup", "lib/channel", "lib/image", "lib/oci", "lib/plugin", "lib/rules"],
    "lib/dns_gate": ["lib/plugin", "lib/rules"],
    "lib/veth": ["lib/dns_gate"],
    "lib/kube": ["lib/plugin"],
    "lib/pod_policy": ["lib/kube", "lib/rules"],
    "core": ["lib/rules"],
    "plugins/allocators": ["lib/local", "lib/runsc", "lib/kube", "lib/rpc_client"],
    "plugins/estimators": ["lib/estimator", "lib/plugin"],
    "plugins/policies": ["lib/veth", "lib/pod_policy"],
    "sdk/c": ["lib/rpc_client"],
    "programs/dns-gate": ["lib/dns_gate"],
    "programs/userns": ["lib/runsc"],
    "programs/guest": ["lib/channel", "lib/rpc"],
    "programs/shim": ["lib/cgroup", "lib/rpc_server", "programs/guest"],
    "programs/manager": ["core", "lib/rpc_client", "lib/rpc_server"],
    "programs/sim": ["core"],
    "programs/plugin-check": ["programs/sim"],
    "programs/mcp": ["programs/cli"],  # it is a subcommand, and holds its sandbox as `run` does
    "programs/cli": ["sdk/c", "lib/image", "programs/manager", "programs/mcp", "programs/plugin-check"],
}
UNLAYERED = {"bench", "examples", "tests"}

# The one folder that may call each, and how its headers, symbols and files start.
RESERVED_LIBRARIES = {
    "lib/rpc_client": r"(lib)?(grpc|gpr)[/_.]",
    "lib/rpc_server": r"(lib)?nghttp2[/_.]",
    "plugins/estimators": r"(lib)?gsl[/_.]",
}
STANDARD_HEADERS = r"(float|limits|stdarg|stdbool|stddef|stdint)\.h"  # all that abi/ may include
LIBC_ONLY = {"lib/base", "lib/rules"}

# The core names none of these, and has no string that is the name of a plugin.
PRODUCTS = r"gvisor|runsc|bwrap|bubblewrap|kata|containerd|kubernetes|cilium|nftables|iptables|ebpf|heuristic|mpc"


def layer_of(path):
    return next((layer for layer in MAY_USE if path.startswith(f"{layer}/")), None)


def reach(layer):
    found = {layer}
    while more := {used for user in found for used in MAY_USE[user]} - found:
        found |= more
    return found


def may_use(user, used):
    layer = layer_of(user)
    if layer.startswith("plugins/") and layer == layer_of(used):
        return used.split("/")[2] == user.split("/")[2]
    return layer_of(used) in reach(layer)


def keeper_of(name):
    return next((layer for layer, start in RESERVED_LIBRARIES.items() if re.match(start, name)), None)


def included_file(root, source, name):
    for folder in (Path(source).parent, ".", "abi"):
        if (root / folder / name).is_file():
            return os.path.normpath(Path(folder, name))
    return f"proto/{name}" if name.endswith(".pb-c.h") else None


def check_source(root, source, text):
    layer = layer_of(source)
    if not layer:
        yield f"{source} is in no folder of the table"
        return
    for name in re.findall(r'^\s*#\s*include\s*[<"](.*?)[>"]', text, re.M):
        if used := included_file(root, source, name):
            allowed = may_use(source, used)
        else:
            allowed = re.fullmatch(STANDARD_HEADERS, name) if layer == "abi" else keeper_of(name) in (None, layer)
        if not allowed:
            yield f"{source} includes {name}"
    if layer == "core":
        plugins = "|".join({path.name for path in root.glob("plugins/*/*/")})
        for name in re.findall(rf'(?<![a-z])(?:{PRODUCTS})(?![a-z])|"(?:{plugins})"', text, re.I):
            yield f"{source} names {name}"


def check_sources(root):
    folders = (path for path in root.glob("[!.]*/") if path.name not in UNLAYERED and not path.name.startswith("build"))
    for path in sorted(path for folder in folders for path in folder.rglob("*.[ch]")):
        yield from check_source(root, str(path.relative_to(root)), path.read_text())


def objects_of(build):
    """Each object file, with its source."""
    entries = json.loads((build / "compile_commands.json").read_text())
    sources = {str(build / entry["output"]): entry["file"].removeprefix("../") for entry in entries}
    return {path: source for path, source in sources.items() if layer_of(source) and os.path.exists(path)}


def symbols(*arguments):
    output = subprocess.check_output(["nm", "--print-file-name", "--portability", "-g", *arguments], text=True)
    return re.findall(r"^(.*?): ([^ @]+)\S* (\w)", output, re.M)


def check_objects(objects):
    """This finds a use that goes round the headers."""
    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    in_libc = {name for _, name, _ in symbols("-D", libc, Path(libc).with_name("libm.so.6"))}
    table = symbols(*objects)
    makers = collections.defaultdict(list)
    for path, name, kind in table:
        if kind not in "Uwv":
            makers[name].append(objects[path])
    for source, name in sorted({(objects[path], name) for path, name, kind in table if kind == "U"}):
        layer = layer_of(source)
        if name in in_libc or name.startswith("_"):
            continue
        if name in makers:
            if not any(may_use(source, maker) for maker in makers[name]):
                yield f"{source} uses {name} of {makers[name][0]}"
        elif layer in LIBC_ONLY or keeper_of(name) not in (None, layer):
            yield f"{source} uses {name}"


def artefacts_of(build):
    """Each installed program and library, with the layer of its own sources."""
    for target in json.loads((build / "meson-info/intro-targets.json").read_text()):
        if target["installed"] and target["type"] in ("executable", "shared library", "shared module"):
            sources = [source for part in target["target_sources"] for source in part["sources"]]
            yield target["filename"][0], layer_of(os.path.relpath((sources or [target["defined_in"]])[0], build.parent))


def check_artefact(path, layer):
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", subprocess.check_output(["readelf", "-d", path], text=True)):
        if keeper_of(library) not in (None, *reach(layer)):
            yield f"{Path(path).name} links {library}"
