plugin_support_dependencies = [abi, base]
plugin_support_library = static_library(
  'plugin',
  files('child.c'),
  dependencies: plugin_support_dependencies,
)
plugin_support = declare_dependency(link_with: plugin_support_library, dependencies: plugin_support_dependencies)
