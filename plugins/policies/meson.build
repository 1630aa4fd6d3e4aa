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
  'cilium': [files('cilium/cilium.c', 'cilium/closed.c'), [pod_policy]],
  'networkpolicy': [files('networkpolicy/networkpolicy.c'), [pod_policy]],
}
