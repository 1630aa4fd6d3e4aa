veth_dependencies = [
  common,
  rules,
  dependency('libmnl'),
  dependency('libnetfilter_conntrack'),
  dependency('libnftables'),
]
veth_library = static_library(
  'veth',
  files(
    '../common/gate/sockets.c',
    '../common/gate/supervisor.c',
    '../common/veth/conntrack.c',
    '../common/veth/denials.c',
    '../common/veth/grants.c',
    '../common/veth/host_check.c',
    '../common/veth/journal.c',
    '../common/veth/lookups.c',
    '../common/veth/members.c',
    '../common/veth/monitor.c',
    '../common/veth/netlink.c',
    '../common/veth/nft.c',
    '../common/veth/openings.c',
    '../common/veth/packet.c',
    '../common/veth/reconcile.c',
    '../common/veth/refusals.c',
    '../common/veth/spared.c',
    '../common/veth/subnet.c',
    '../common/veth/table.c',
    '../common/veth/veth.c',
    '../common/veth/wire.c',
  ),
  dependencies: veth_dependencies,
)
veth = declare_dependency(link_with: veth_library, dependencies: veth_dependencies)

# With -target bpf, clang does not know where the kernel's headers for this architecture are.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
filter_object = custom_target(
  input: 'ebpf/filter.bpf.c',
  output: 'filter.bpf.o',
  depfile: 'filter.bpf.d',
  command: [
    find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-I@SOURCE_ROOT@',
    '-idirafter', '/usr/include' / multiarch, get_option('werror') ? ['-Werror'] : [],
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
embedded_filter = custom_target(
  input: ['ebpf/object.S', filter_object],
  output: 'object.o',
  command: [cc.cmd_array(), '-DFILTER_OBJECT="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)

policies = {
  'nftables': [files('nftables/nftables.c'), [veth]],
  'ebpf': [[files('ebpf/ebpf.c', 'ebpf/programs.c'), embedded_filter], [veth, dependency('libbpf')]],
}
