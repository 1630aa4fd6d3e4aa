ldns = dependency('ldns')
gate_message_sources = files('message.c')
executable(
  'warmcell-gate',
  files('clients.c', 'confine.c', 'events.c', 'frame.c', 'main.c', 'queries.c', 'upstream.c'),
  gate_message_sources,
  dependencies: [rules, ldns, dependency('libseccomp')],
  install: true,
  install_dir: private_dir / 'plugins/gate',
)
