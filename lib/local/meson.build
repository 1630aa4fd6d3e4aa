local_dependencies = [cgroup, channel, image, oci, plugin_support, rules]
local_library = static_library(
  'local',
  files('cell.c', 'image.c', 'local.c', 'namespace.c', 'shim.c'),
  dependencies: local_dependencies,
)
local = declare_dependency(link_with: local_library, dependencies: local_dependencies)
