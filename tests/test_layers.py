"""The tree keeps to the table in guards/layers.py, and the guard sees each way to break it."""

import subprocess

import pytest

from guards import layers
from support.harness import ROOT

pytestmark = pytest.mark.plain_only


def test_every_source_includes_only_what_its_folder_may_use():
    assert list(layers.check_sources(ROOT)) == []


def test_every_object_and_artefact_uses_only_what_its_folder_may_use(build):
    objects, artefacts = layers.objects_of(build), dict(layers.artefacts_of(build))
    assert {layers.layer_of(source) for source in objects.values()} == set(layers.MAY_USE) - {"abi"}
    assert {"programs/cli", "sdk/c", "programs/guest", "plugins/estimators"} <= set(artefacts.values())
    assert list(layers.check_objects(objects)) == []
    assert [breach for path, layer in artefacts.items() for breach in layers.check_artefact(path, layer)] == []


@pytest.mark.parametrize(
    ("line", "refused_in", "allowed_in"),
    [
        ('#include "core/install.h"', "plugins/allocators/new", "programs/cli"),
        ('#include "../../core/install.h"', "sdk/c", "programs/sim"),
        ('#include "plugins/estimators/mpc/plan.h"', "plugins/estimators/pid", "plugins/estimators/mpc"),
        ('#include "lib/rpc/call.h"', "core", "plugins/allocators/new"),
        ('#include "warmcell/v1/guest.pb-c.h"', "programs/sim", "programs/guest"),
        ("#include <warmcell/host.h>", "lib/base", "lib/rules"),
        ("#include <grpc/grpc.h>", "programs/manager", "lib/rpc_client"),
        ("#include <gsl/gsl_cdf.h>", "core", "plugins/estimators/new"),
        ("#include <unistd.h>", "abi/warmcell", "lib/base"),
        ("bool is_gVisor;", "core/engine", "programs/cli"),
        ('strcmp(name, "fixed")', "core/config", "programs/sim"),
        ("int x;", "misc", "lib/base"),
    ],
)
def test_line_is_refused_only_in_the_wrong_folder(line, refused_in, allowed_in):
    assert len(list(layers.check_source(ROOT, f"{refused_in}/a.c", line))) == 1
    assert list(layers.check_source(ROOT, f"{allowed_in}/a.c", line)) == []


@pytest.mark.parametrize(
    ("function", "refused_in", "allowed_in"),
    [
        ("install_path", "plugins/policies/new", "programs/manager"),
        ("grpc_init", "core", "lib/rpc_client"),
        ("gsl_cdf_poisson_P", "programs/sim", "plugins/estimators/new"),
        ("json_object", "lib/base", "programs/sim"),
    ],
)
def test_call_with_no_header_is_refused_only_in_the_wrong_folder(build, tmp_path, function, refused_in, allowed_in):
    code = f"void {function}(void); void f(void) {{ {function}(); }}"
    subprocess.run(["cc", "-xc", "-c", "-", "-o", tmp_path / "a.o"], input=code, text=True, check=True)
    core = {path: source for path, source in layers.objects_of(build).items() if source.startswith("core/")}

    def breaches(folder):
        return list(layers.check_objects(core | {str(tmp_path / "a.o"): f"{folder}/a.c"}))

    assert [function in breach for breach in breaches(refused_in)] == [True]
    assert breaches(allowed_in) == []


def test_reserved_library_is_refused_in_the_wrong_artefact(build):
    assert "links libgsl" in next(layers.check_artefact(build / "plugins/mpc.so", "programs/cli"))
    assert "links libgrpc" in next(layers.check_artefact(build / "warmcell", "core"))
