veth_dependencies = [
  dns_gate,
  jansson,
  dependency('libmnl'),
  dependency('libnetfilter_conntrack'),
  dependency('libnftables'),
]
veth_library = static_library(
  'veth',
  files(
    'conntrack.c',
    'denials.c',
    'grants.c',
    'host_check.c',
    'journal.c',
    'lookups.c',
    'members.c',
    'monitor.c',
    'netlink.c',
    'nft.c',
    'openings.c',
    'packet.c',
    'reconcile.c',
    'refusals.c',
    'kept_connections.c',
    'subnet.c',
    'table.c',
    'veth.c',
    'wire.c',
  ),
  dependencies: veth_dependencies,
)
veth = declare_dependency(link_with: veth_library, dependencies: veth_dependencies)
