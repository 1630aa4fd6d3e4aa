dns_gate_dependencies = [plugin_support, rules]
dns_gate_library = static_library(
  'dns_gate',
  files('sockets.c', 'supervisor.c'),
  dependencies: dns_gate_dependencies,
)
dns_gate = declare_dependency(link_with: dns_gate_library, dependencies: dns_gate_dependencies)
