cgroup_dependencies = [base, threads, dependency('libsystemd')]
cgroup_library = static_library(
  'cgroup',
  files('cgroup.c', 'cgroupfs.c', 'leaf.c', 'memory_alarm.c', 'scope.c', 'subtree.c', 'systemd.c'),
  dependencies: cgroup_dependencies,
)
cgroup = declare_dependency(link_with: cgroup_library, dependencies: cgroup_dependencies)
