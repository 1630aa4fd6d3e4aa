executable(
  'warmcell-userns',
  files('main.c'),
  dependencies: runsc,
  install: true,
  install_dir: private_dir / 'guest',
)
