common_library = static_library(
  'common',
  files(
    'common/bundle.c',
    'common/cell.c',
    'common/cgroup.c',
    'common/child.c',
    'common/image.c',
    'common/layout.c',
    'common/local.c',
    'common/namespace.c',
    'common/standby.c',
    'common/syscalls.c',
  ),
  dependencies: [abi, base, rules, jansson],
)
common = declare_dependency(link_with: common_library, dependencies: [base, rules, jansson])

plugins = {
  'gvisor': [['allocators/gvisor/gvisor.c', 'allocators/gvisor/read_only.c'], [common]],
  'process': [
    ['allocators/process/filter.c', 'allocators/process/ids.c', 'allocators/process/process.c'],
    [common, dependency('libseccomp')],
  ],
}
subdir('allocators/kata')
subdir('common/kube')
subdir('estimators')
subdir('gate')
subdir('policies')

foreach name, parts : plugins + estimators + policies
  shared_module(
    name,
    parts[0],
    name_prefix: '',
    dependencies: [abi, parts[1]],
    link_args: '-Wl,-z,defs',
    install: true,
    install_dir: private_dir / 'plugins',
  )
endforeach
