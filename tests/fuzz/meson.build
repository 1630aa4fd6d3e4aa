# libFuzzer comes with clang, whatever compiles the rest.
fuzzers = {
  'fuzz_rules': [files('rules.c'), []],
  'fuzz_gate': [files('gate.c') + gate_message_sources, ['-lldns']],
}
foreach name, parts : fuzzers
  custom_target(
    input: [parts[0], rules_sources, files('../../base/error.c', '../../base/memory.c', '../../base/strv.c', '../../base/text.c')],
    output: name,
    command: [
      find_program('clang'), '-g', '-O1', '-D_GNU_SOURCE', '-I@SOURCE_ROOT@', '-I@SOURCE_ROOT@/abi',
      '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all', '@INPUT@', parts[1], '-o', '@OUTPUT@',
    ],
    build_by_default: not sanitized,
  )
endforeach

# So that the usual warnings, and the linters, see them too.
static_library('fuzz_targets', 'gate.c', 'rules.c', dependencies: [rules, ldns])
