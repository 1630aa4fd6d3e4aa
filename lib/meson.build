# The shim and the guest link these statically, and all else links them as shared libraries. So a library of ours
# that both use takes only the headers, and its program adds the rest.
shared = {}
headers_of = {}
foreach package : ['grpc', 'libnghttp2', 'libprotobuf-c', 'libuv', 'openssl']
  shared += {package: dependency(package)}
  headers_of += {package: shared[package].partial_dependency(compile_args: true, includes: true)}
endforeach

# Each comes after those that it uses.
subdir('base')
subdir('rules')
subdir('io')
subdir('tls')
subdir('channel')
subdir('rpc')
subdir('rpc_server')
subdir('rpc_client')
subdir('image')
subdir('plugin')
subdir('oci')
subdir('runsc')
subdir('cgroup')
subdir('local')
subdir('estimator')
subdir('dns_gate')
subdir('veth')
subdir('kube')
subdir('pod_policy')
