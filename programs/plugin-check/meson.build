plugin_check_library = static_library(
  'plugin_check',
  files('allocator.c', 'calls.c', 'check.c', 'decisions.c', 'estimator.c', 'policy.c'),
  dependencies: sim,
)
plugin_check = declare_dependency(link_with: plugin_check_library, dependencies: sim)
