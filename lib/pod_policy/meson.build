pod_policy_dependencies = [kube, rules]
pod_policy_library = static_library(
  'pod_policy',
  files('members.c', 'objects.c', 'passage.c', 'pod_policy.c', 'services.c', 'base_policy.c', 'trial.c'),
  dependencies: pod_policy_dependencies,
)
pod_policy = declare_dependency(link_with: pod_policy_library, dependencies: pod_policy_dependencies)
