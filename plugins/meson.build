subdir('allocators')
subdir('estimators')
subdir('policies')

foreach name, parts : allocators + estimators + policies
  shared_module(
    name,
    parts[0],
    name_prefix: '',
    dependencies: [abi, parts[1]],
    link_args: '-Wl,-z,defs',
    install: true,
    install_dir: private_dir / 'plugins',
  )
endforeach
