# These see the 1.0 headers and no others. Neither they nor their sources change with the core.
foreach kind : ['allocator', 'estimator', 'policy']
  shared_module(
    'old-' + kind,
    'plugins' / kind + '.c',
    name_prefix: '',
    include_directories: 'abi-1.0',
    link_args: '-Wl,-z,defs',
  )
endforeach
