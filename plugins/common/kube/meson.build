kube_dependencies = [abi, common, dependency('libcrypto'), dependency('libcurl'), dependency('yaml-0.1')]
kube_library = static_library(
  'kube',
  files('access.c', 'client.c', 'document.c', 'exchange.c', 'kubeconfig.c', 'login.c', 'transfers.c', 'watch.c'),
  dependencies: kube_dependencies,
)
kube = declare_dependency(link_with: kube_library, dependencies: kube_dependencies)

pod_policy_library = static_library(
  'pod_policy',
  files(
    '../pod_policy/members.c',
    '../pod_policy/objects.c',
    '../pod_policy/passage.c',
    '../pod_policy/pod_policy.c',
    '../pod_policy/services.c',
    '../pod_policy/standing.c',
    '../pod_policy/trial.c',
  ),
  dependencies: kube,
)
pod_policy = declare_dependency(link_with: pod_policy_library, dependencies: kube)

plugins += {
  'kubernetes': [
    files(
      '../../allocators/kubernetes/census.c',
      '../../allocators/kubernetes/condition.c',
      '../../allocators/kubernetes/kubernetes.c',
      '../../allocators/kubernetes/lifeline.c',
      '../../allocators/kubernetes/manifest.c',
      '../../allocators/kubernetes/placement.c',
      '../../allocators/kubernetes/pods.c',
    ),
    [kube],
  ],
  'cilium': [files('../../policies/cilium/cilium.c', '../../policies/cilium/closed.c'), [pod_policy]],
  'networkpolicy': [files('../../policies/networkpolicy/networkpolicy.c'), [pod_policy]],
}
