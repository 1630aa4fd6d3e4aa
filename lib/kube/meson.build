kube_dependencies = [
  plugin_support,
  jansson,
  dependency('libcrypto'),
  dependency('libcurl'),
  dependency('yaml-0.1'),
]
kube_library = static_library(
  'kube',
  files('access.c', 'client.c', 'document.c', 'exchange.c', 'kubeconfig.c', 'login.c', 'transfers.c', 'watch.c'),
  dependencies: kube_dependencies,
)
kube = declare_dependency(link_with: kube_library, dependencies: kube_dependencies)
