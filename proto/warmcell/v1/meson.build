protoc = find_program('protoc')
proto_sources = []
proto_headers = []
foreach name : ['bootstrap', 'guest', 'manager', 'status']
  generated = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc, '--proto_path=@SOURCE_ROOT@/proto', '--c_out=proto', '@SOURCE_ROOT@/proto/warmcell/v1/@PLAINNAME@'],
  )
  proto_sources += generated[0]
  proto_headers += generated[1]
  install_data(name + '.proto', install_dir: get_option('datadir') / 'warmcell/proto/warmcell/v1')
endforeach
proto_include = include_directories('../..')
