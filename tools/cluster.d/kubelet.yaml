apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDomain: cluster.local
clusterDNS: [10.96.0.10]
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
# Only the API server, with the certificate that it serves, may call the kubelet.
authentication: {x509: {clientCAFile: /run/api.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
