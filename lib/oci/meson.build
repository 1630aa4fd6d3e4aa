oci_dependencies = [abi, base, jansson]
oci_library = static_library(
  'oci',
  files('bundle.c', 'layout.c', 'syscalls.c'),
  dependencies: oci_dependencies,
)
oci = declare_dependency(link_with: oci_library, dependencies: oci_dependencies)
