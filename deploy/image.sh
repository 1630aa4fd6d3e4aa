# shellcheck shell=bash
# Functions that make an OCI image of this host's files, with no container engine and no registry.

# copy_files ROOT PATH...: each at its own path, with symlinks as the files that they lead to.
copy_files() {
    local root
    root=$(realpath "$1")
    shift
    env --chdir=/ cp --parents --dereference --recursive --target-directory="$root" "${@#/}"
}

# begin_root ROOT: the folders of a Debian system with a merged /usr.
begin_root() {
    local name
    for name in bin lib lib64 sbin; do
        mkdir -p "$1/usr/$name"
        ln -s "usr/$name" "$1/$name"
    done
    mkdir -p "$1/etc"
    mkdir -m 1777 "$1/tmp"
}

# libraries_of FILE...: prints the path of each shared library that they load.
libraries_of() {
    { ldd "$@" 2>/dev/null || true; } | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u
}

# Moves a file into the layout, and prints the rest of its descriptor.
add_blob() {
    local layout=$1 file=$2 digest
    digest=$(openssl dgst -sha256 -r "$file" | cut -d ' ' -f 1)
    printf '"digest": "sha256:%s", "size": %s' "$digest" "$(stat -c %s "$file")"
    mv "$file" "$layout/blobs/sha256/$digest"
}

# write_image ROOT NAME:TAG CONFIG: prints an OCI archive. CONFIG is the JSON of the image's "config".
write_image() (
    local root=$1 name=$2 settings=$3 type=application/vnd.oci.image layout layer config manifest
    layout=$(mktemp -d)
    trap 'rm -rf "$layout"' EXIT
    mkdir -p "$layout/blobs/sha256"
    tar -C "$root" --sort=name --owner=0 --group=0 --numeric-owner -cf "$layout/part" .
    layer=$(add_blob "$layout" "$layout/part")
    printf '{"architecture": "%s", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["%s"]}}' \
        "$(dpkg --print-architecture)" "$settings" "$(cut -d '"' -f 4 <<<"$layer")" >"$layout/part"
    config=$(add_blob "$layout" "$layout/part")
    printf '{"schemaVersion": 2, "mediaType": "%s", "config": {"mediaType": "%s", %s}, "layers": [{"mediaType": "%s", %s}]}' \
        "$type.manifest.v1+json" "$type.config.v1+json" "$config" "$type.layer.v1.tar" "$layer" >"$layout/part"
    manifest=$(add_blob "$layout" "$layout/part")
    printf '{"schemaVersion": 2, "manifests": [{"mediaType": "%s", %s, "annotations": {"%s": "%s", "%s": "%s"}}]}' \
        "$type.manifest.v1+json" "$manifest" io.containerd.image.name "$name" \
        org.opencontainers.image.ref.name "${name##*:}" >"$layout/index.json"
    echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
    tar -C "$layout" -cf - oci-layout index.json blobs
)
