metadata:
  annotations:
    providerkit/labels.v1: example.com/host,example.com/state,node-role.kubernetes.io/worker
  labels:
    operator: mine
    example.com/host: host_1
    example.com/state: running
    node-role.kubernetes.io/worker: ""
    node.kubernetes.io/instance-type: small
    beta.kubernetes.io/instance-type: small
    topology.kubernetes.io/zone: Rack_1
    failure-domain.beta.kubernetes.io/zone: Rack_1
    topology.kubernetes.io/region: east
    failure-domain.beta.kubernetes.io/region: east
