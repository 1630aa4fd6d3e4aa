# log/audit gets a line for each request, but for those of the cluster's own programs.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: None, users: [components, "system:apiserver", "system:anonymous"]}
  - {level: Metadata}
