containerd_messages = custom_target(
  input: 'containerd.proto',
  output: ['containerd.pb-c.c', 'containerd.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@CURRENT_SOURCE_DIR@/@PLAINNAME@'],
)
kata_sources = [
  containerd_messages,
  files('container.c', 'containerd.c', 'events.c', 'image.c', 'kata.c', 'shim.c', 'spec.c', 'watch.c'),
]
