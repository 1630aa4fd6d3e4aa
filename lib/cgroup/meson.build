cgroup_dependencies = [base]
cgroup_library = static_library(
  'cgroup',
  files('cgroup.c', 'memory_alarm.c'),
  dependencies: cgroup_dependencies,
)
cgroup = declare_dependency(link_with: cgroup_library, dependencies: cgroup_dependencies)
