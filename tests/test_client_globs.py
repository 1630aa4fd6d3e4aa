"""libwarmcell, the Python package and the guest agree on globs."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import warmcell as sdk
from support.harness import ROOT

VECTORS = json.loads((ROOT / "sdk/vectors/globs.json").read_text())


def test_upload_leaves_out_what_the_vectors_say_and_find_finds_it(client, tmp_path: Path) -> None:
    for number, vector in enumerate(VECTORS["globs"]):
        glob, tree = vector["glob"], tmp_path / str(number)
        named = {*vector["matches"], *vector["misses"]}
        for path in named:
            (tree / path).mkdir(parents=True, exist_ok=True)
        client.files.upload(tree, f"some/{number}", exclude=[glob])
        sent = {os.path.relpath(entry.path, f"some/{number}") for entry in client.files.find("*", f"some/{number}")}
        assert sent & named == set(vector["misses"]), glob

    client.files.upload(tmp_path, "all")
    for number, vector in enumerate(VECTORS["globs"]):
        top, glob = f"/workspace/all/{number}", vector["glob"]
        found = {entry.path[len(top) + 1 :] for entry in client.files.find(top * (glob[0] == "/") + glob, top)}
        assert found & {*vector["matches"], *vector["misses"]} == set(vector["matches"]), glob


def test_glob_that_cannot_be_followed_is_refused(client, tmp_path: Path) -> None:
    for vector in VECTORS["refused"]:
        error = {"invalid": sdk.InvalidError, "limit": sdk.LimitError}[vector["error"]]
        with pytest.raises(error):
            client.files.upload(tmp_path, "never", exclude=[vector["glob"]])
        with pytest.raises(error):
            client.files.find(vector["glob"])
    assert client.files.list() == []


NAMES = ["a", "b", "ab", "1", "-", "]", "[", "^", "\\", ",", "{a", "é"]
PIECES = [*NAMES, *"*?/!{}", "**", "[:digit:]", "[.a.]", "[a-b]", "{a,b}"]


@pytest.mark.plain_only
def test_exclude_and_find_agree_on_any_glob(client, tmp_path: Path) -> None:
    paths = [Path(name) for name in NAMES] + [Path(folder, name) for folder in ("a", "[", "a/b") for name in NAMES]
    for path in paths:
        (tmp_path / path).mkdir(parents=True, exist_ok=True)
    client.files.upload(tmp_path, "all")

    @settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(lambda glob: glob[0] != "/"))
    def agree(glob: str) -> None:
        found = {Path(entry.path).relative_to("all") for entry in client.files.find(glob, "all")}
        client.files.upload(tmp_path, "some", exclude=[glob])
        sent = {Path(entry.path).relative_to("some") for entry in client.files.find("*", "some")}
        client.files.remove(["some"])
        assert sent == {path for path in paths if not found & {path, *path.parents}}

    agree()
