tls_dependencies = [base, headers_of['openssl']]
tls_library = static_library(
  'tls',
  files('authority.c', 'identity.c', 'session.c', 'tls_files.c', 'x509.c'),
  dependencies: tls_dependencies,
)
tls = declare_dependency(link_with: tls_library, dependencies: tls_dependencies)
