"""Writes images as other tools do, and serves them from a real registry."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.harness import ROOT, wait_for

OCI = "application/vnd.oci.image"
ARCHITECTURE = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing; tools/test gets it")


def fetched(name):
    path = ROOT / "build/inputs" / name
    need(path.exists(), name)
    return path


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def folder(name, mode=0o755, **fields):
    return entry(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def busybox():
    """Nothing but /bin: no bash, /etc or /tmp."""
    applets = ("sh", "cat", "ls", "env", "stat", "touch")
    program = entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755)
    return tar(program, *(hard_link(f"bin/{name}", "bin/busybox") for name in applets))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def config(layers, env=(), architecture=ARCHITECTURE):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    document = {"architecture": architecture, "os": "linux", "config": {"Env": list(env)}, "rootfs": rootfs}
    return json.dumps(document).encode()


def layout(path, *layers, tag="latest", **settings):
    """Adds an image to the OCI layout at `path`."""
    blobs = path / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)

    def blob(kind, data):
        (blobs / digest(data)[7:]).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", config(layers, **settings)),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 0, mtime=0)) for layer in layers],
    }
    listed = blob("manifest.v1+json", json.dumps(manifest).encode())
    if tag:
        listed["annotations"] = {"org.opencontainers.image.ref.name": tag}
    index = path / "index.json"
    earlier = json.loads(index.read_text())["manifests"] if index.exists() else []
    index.write_text(json.dumps({"schemaVersion": 2, "manifests": [*earlier, listed]}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return path


def docker_archive(path, images):
    """As `docker save` writes one. `images` has the one layer of each NAME:TAG."""
    files, manifest = [], []
    for number, (name, layer) in enumerate(images.items()):
        files += [entry(f"{number}.json", config([layer])), entry(f"{number}/layer.tar", layer)]
        manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": [f"{number}/layer.tar"]})
    path.write_bytes(tar(*files, entry("manifest.json", json.dumps(manifest).encode())))
    return path


@contextlib.contextmanager
def registry(home, address, prefix, tls=None):
    """Debian's docker-registry. `prefix` puts it into a network namespace."""
    home.mkdir()
    http = {"addr": address} | ({"tls": tls} if tls else {})
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(home.parent / "blobs")}},
        "http": http,
    }
    (home / "config.yml").write_text(json.dumps(settings))
    log = home / "log"
    argv = [*prefix, fetched("docker-registry"), "serve", home / "config.yml"]
    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            wait_for(lambda: "listening on" in log.read_text() or process.poll() is not None, "the registry")
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()
