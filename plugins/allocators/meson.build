subdir('kata')

allocators = {
  'gvisor': [files('gvisor/gvisor.c', 'gvisor/start.c'), [local, runsc]],
  'process': [files('process/filter.c', 'process/ids.c', 'process/process.c'), [local, dependency('libseccomp')]],
  'kata': [kata_sources, [oci, plugin_support, rules, rpc_client]],
  'kubernetes': [
    files(
      'kubernetes/pod_watch.c',
      'kubernetes/condition.c',
      'kubernetes/kubernetes.c',
      'kubernetes/lifeline.c',
      'kubernetes/manifest.c',
      'kubernetes/placement.c',
      'kubernetes/pods.c',
    ),
    [kube, rules],
  ],
}
