# docs/kubernetes.md explains these.
image:
  repository: "" # required: where you pushed what deploy/make-image makes
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names; the sandboxes' namespace needs secrets of the same names

# Whoever can create pods in a namespace can read its secrets, so the sandboxes have one of their own.
sandboxNamespace:
  name: "" # by default RELEASE-sandboxes
  create: true
  podSecurity: baseline # sandbox.mounts needs "privileged"

runtimeClass:
  name: gvisor # "" for the cluster's default runtime, which shares the node's kernel
  isolation: "" # user-kernel or vm, if the names of the class and its handler do not say so
  create: false # the rest is for a class that the chart creates
  handler: runsc
  overhead: {} # such as {memory: 64Mi}
  nodeSelector: {}
  tolerations: []

# The `policy` group of every pool. Add any of the plugin's options, such as `clients`.
policy:
  plugin: networkpolicy # or cilium

# The namespaces whose services allow rules may name.
serviceNamespaces: []

# Each pool by its name, with the settings of the config file. The chart fills in `allocator` and `policy`, and what
# you put in those groups goes on top.
pools:
  default:
    min: 2
    max: 32
    sandbox:
      image: "" # required

# More settings for the config's `manager` group.
manager:
  log_format: json

tls:
  clients: [client] # each gets a certificate, in /var/lib/warmcell/certs/clients on the volume
  operators: []
  existingSecret: "" # with the files of the folder `manager` from `warmcell certs`; then none are made

persistence:
  size: 1Gi
  storageClass: null # null for the cluster's default
  existingClaim: ""

service:
  port: 7443
  metricsPort: 9464
  listenAddress: 0.0.0.0 # "[::]" in an IPv6 cluster

# The manager's own pod.
resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
