apiVersion: v2
name: warmcell
description: A warm pool of single-use sandboxes for AI agents, one pod each
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
