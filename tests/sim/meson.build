foreach name : ['rogue', 'scripted']
  shared_module(name, name + '.c', name_prefix: '', dependencies: [abi, libm], link_args: '-Wl,-z,defs')
endforeach
executable('test_mpc', 'test_mpc.c', dependencies: [cmocka, core])

# Only so that the compiler's warnings and the linters reach it. Its test builds it with the installed kit.
shared_module('two-window', '../../examples/estimator/two_window.c', name_prefix: '', dependencies: [abi, libm])
