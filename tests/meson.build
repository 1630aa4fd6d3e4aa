cmocka = dependency('cmocka')

foreach name : ['base', 'engine', 'engine_random', 'heuristic']
  executable(
    'test_' + name,
    'unit/test_' + name + '.c',
    name == 'base' ? [] : 'unit/driver.c',
    dependencies: [cmocka, core],
  )
endforeach
executable('test_rules', 'unit/test_rules.c', dependencies: [cmocka, rules])
executable('test_gate', 'unit/test_gate.c', gate_message_sources, dependencies: [cmocka, rules, ldns])
subdir('fuzz')
executable('network_client', 'programs/network/client.c', dependencies: [cmocka, libwarmcell])
executable('library_client', 'programs/library_client.c', dependencies: [cmocka, libwarmcell, threads])

subdir('sim')
subdir('compat')
executable('library_call', 'library_call.c', dependencies: [base, jansson, libwarmcell])

executable('hello', '../examples/hello.c', dependencies: libwarmcell)

test_plugins = {
  'puppet': ['estimator.c'],
  'puppet-rebuilt': ['estimator.c', '-DVERSION="2"'],
  'next-major': ['estimator.c', '-DMAJOR=2'],
  'next-minor': ['estimator.c', '-DLATER_MINOR'],
  'no-decide': ['estimator.c', '-DNO_DECIDE'],
  'faulty': ['allocator.c'],
  'saboteur': ['saboteur.c'],
  'witness': ['policy.c'],
  'over-tcp': ['over_tcp.c'],
}
foreach name, parts : test_plugins
  shared_module(
    name,
    'plugins' / parts[0],
    c_args: parts.get(1, []),
    name_prefix: '',
    dependencies: abi,
    link_args: '-Wl,-z,defs',
  )
endforeach
