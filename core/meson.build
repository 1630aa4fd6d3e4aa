core_dependencies = [abi, base, rules, libm, libuv, dependency('libconfig'), dependency('dl')]

core_library = static_library(
  'core',
  files(
    'assembly.c',
    'install.c',
    'config/access.c',
    'config/config.c',
    'config/digest.c',
    'config/egress.c',
    'config/group.c',
    'config/listen.c',
    'config/manager.c',
    'config/sandbox.c',
    'config/source.c',
    'engine/claims.c',
    'engine/engine.c',
    'engine/estimate.c',
    'engine/pool.c',
    'engine/state.c',
    'engine/timers.c',
    'plugin/instance.c',
    'plugin/library.c',
    'plugin/loader.c',
    'plugin/operation.c',
    'plugin/options.c',
    'plugin/services.c',
    'plugin/spawn.c',
  ),
  c_args: [default_plugins, '-DWARMCELL_LIB_FROM_BIN="@0@"'.format(lib_from_bin)],
  dependencies: core_dependencies,
)
core = declare_dependency(link_with: core_library, dependencies: core_dependencies)
