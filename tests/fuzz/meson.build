# libFuzzer comes with clang, whatever compiles the rest. Only the code that reads a target's input is compiled again
# with its coverage and sanitizers; all else comes from the usual libraries.
if sanitized or not is_variable('guest')
  subdir_done()
endif

rpc_links = ['-labsl_synchronization', '-lgrpc', '-lgpr', '-lprotobuf-c', '-lssl', '-lcrypto']
base_readers = ['lib/base/error', 'lib/base/memory', 'lib/base/strv', 'lib/base/text']
rule_readers = ['lib/rules/address', 'lib/rules/cover', 'lib/rules/list', 'lib/rules/parse']

# For each: its own files, the files to instrument, libraries, and arguments for the linker.
fuzzers = {
  'rules': [['rules'], rule_readers, [], []],
  'gate': [['gate'], rule_readers + 'programs/dns-gate/message', [], ['-lldns']],
  'config': [
    ['config', 'target'],
    rule_readers + [
      'lib/base/path', 'lib/base/units', 'core/config/config', 'core/config/egress', 'core/config/group', 'core/config/listen',
      'core/config/sandbox', 'core/config/source', 'core/plugin/options',
    ],
    [core_library],
    ['-lconfig', '-luv', '-Wl,--wrap=plugin_load,--wrap=plugin_free'],
  ],
  'trace': [
    ['trace', 'target'],
    [
      'lib/base/units', 'programs/sim/trace/cells', 'programs/sim/trace/columns', 'programs/sim/trace/date', 'programs/sim/trace/json_lines', 'programs/sim/trace/lines',
      'programs/sim/trace/number', 'programs/sim/trace/row', 'programs/sim/trace/table', 'programs/sim/trace/trace',
    ],
    [sim_library],
    ['-lcsv', '-ljansson', '-lz'],
  ],
  'handle': [
    ['handle'],
    ['lib/base/path', 'lib/base/unix_socket', 'sdk/c/handle', 'sdk/c/sandbox', 'lib/rpc_client/client', 'lib/tls/identity'],
    [client_library, rpc_client_library, rpc_library, tls_library],
    rpc_links + '-ljansson',
  ],
  'channel': [
    ['channel'],
    ['lib/base/buffer', 'lib/channel/frame', 'lib/io/buffered_socket', 'lib/io/deferred', 'programs/shim/relay'],
    [rpc_library],
    ['-lprotobuf-c', '-luv'],
  ],
  'http2': [
    ['http2'],
    ['lib/base/buffer', 'lib/io/deferred', 'lib/rpc/call', 'lib/rpc_server/headers', 'lib/rpc_server/http2'],
    [rpc_library],
    ['-lcrypto', '-lnghttp2', '-lprotobuf-c', '-luv'],
  ],
  'guest': [
    ['guest/calls', 'guest/commands', 'guest/guest', 'guest/mutator'],
    [
      'lib/base/glob', 'lib/base/path', 'lib/base/walk', 'lib/rpc/message', 'programs/guest/commands/background', 'programs/guest/commands/backlog',
      'programs/guest/commands/environment', 'programs/guest/commands/exec', 'programs/guest/commands/invocation', 'programs/guest/commands/pipes',
      'programs/guest/commands/process', 'programs/guest/files/grep', 'programs/guest/files/listing', 'programs/guest/files/moving', 'programs/guest/files/plan',
      'programs/guest/files/reading', 'programs/guest/files/resolve', 'programs/guest/files/search', 'programs/guest/files/task', 'programs/guest/files/write',
      'programs/guest/files/writing', 'programs/guest/shell/shell',
    ],
    [guest_library, rpc_library],
    ['-lprotobuf-c', '-luv', '-lpcre2-8', '-Wl,--wrap=fchown'],
  ],
}

clang = [find_program('clang'), '-fno-sanitize-recover=all']
objects = {}
own_files = []
foreach name, parts : fuzzers
  sources = base_readers + parts[1]
  foreach own : parts[0]
    sources += 'tests/fuzz' / own
    own_files += own + '.c' in own_files ? [] : own + '.c'
  endforeach
  inputs = []
  foreach source : sources
    if source not in objects
      coverage = source.startswith('tests/') ? [] : '-fsanitize=fuzzer-no-link'
      # glibc's obstack.h aligns by adding to a null pointer.
      leniency = source == 'programs/guest/files/task' ? '-fno-sanitize=pointer-overflow' : []
      object = custom_target(
        input: [meson.project_source_root() / source + '.c', proto_headers],
        output: source.underscorify() + '.o',
        depfile: source.underscorify() + '.d',
        depends: hook_header,
        command: [
          clang, coverage, '-fsanitize=address,undefined', '-gline-tables-only', '-O0', '-D_GNU_SOURCE',
          default_plugins, '-I@SOURCE_ROOT@', '-I@SOURCE_ROOT@/abi', '-Iproto', '-I.', '-MMD', '-MF', '@DEPFILE@',
          leniency, '-c', '@INPUT0@', '-o', '@OUTPUT@',
        ],
      )
      objects += {source: object}
    endif
    inputs += objects[source]
  endforeach
  custom_target(
    input: inputs + parts[2] + [rules_library, base_library],
    output: 'fuzz_' + name,
    command: [clang, '-fsanitize=fuzzer,address,undefined', '@INPUT@', parts[3], '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach

# So that the usual warnings, and the linters, see them too.
static_library('fuzz_targets', own_files, dependencies: [core, ldns, rpc_server])
