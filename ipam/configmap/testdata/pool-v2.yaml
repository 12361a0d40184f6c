# A pool that was in format 1, after one flush and a release.
- metadata:
    name: workers
    labels: {ipam.providerkit/pool: "true"}
    annotations: {ipam.providerkit/leases: workers.leases}
  data:
    format: ipam.providerkit/v2
    spec: |
      ranges:
        - subnet: 192.0.2.0/24
        - subnet: 2001:db8::/64
    held: |
      - - leases-are-kept-apart-and-need-a-program-that-reads-v2
- metadata:
    name: workers.leases
    labels: {ipam.providerkit/leases-of: workers, ipam.providerkit/flush: "2", clusterctl.cluster.x-k8s.io/move: ""}
    annotations: {ipam.providerkit/commits: "41", ipam.providerkit/page-flushes: "2"}
  data:
    format: ipam.providerkit/v2
    held: |
      reclaiming:ABCDEFGH:default/worker-3 - 192.0.2.13@1700000000000
    freed: |
      default/worker-2 - 192.0.2.12@1700000090000
    forgotten: 192.0.2.9
    last: 192.0.2.13 2001:db8::1
- metadata:
    name: workers.leases.157
    labels: {ipam.providerkit/leases-of: workers, ipam.providerkit/flush: "1", clusterctl.cluster.x-k8s.io/move: ""}
    annotations: {ipam.providerkit/page-flushes: "1", ipam.providerkit/source: "977"}
  data:
    format: ipam.providerkit/v2
    held: |
      default/worker-1 5f0c 192.0.2.11@1700000000000
      default/worker-2 77aa 192.0.2.12@1700000000000
      "the printer" - 192.0.2.20
    freed: |
      default/old - 192.0.2.9@1600000000000
      default/worker-0 - 192.0.2.10@1700000060000
- metadata:
    name: workers.leases.690
    labels: {ipam.providerkit/leases-of: workers, ipam.providerkit/flush: "1", clusterctl.cluster.x-k8s.io/move: ""}
    annotations: {ipam.providerkit/page-flushes: "1", ipam.providerkit/source: "977"}
  data:
    format: ipam.providerkit/v2
    held: |
      default/worker-1 5f0c 2001:db8::1@1700000000250
