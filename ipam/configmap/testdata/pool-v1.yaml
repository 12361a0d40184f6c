format: ipam.providerkit/v1
spec: |
  network: default/vlan7
  ranges:
    - subnet: 192.0.2.0/24
      start: 192.0.2.10
      end: 192.0.2.99
      gateway: 192.0.2.1
    - subnet: 2001:db8::/64
  exclude:
    - 192.0.2.50-192.0.2.59
held: |
  default/worker-1 5f0c 192.0.2.11@1700000000000 2001:db8::1@1700000000250
  "the printer" - 192.0.2.20
freed: |
  default/worker-0 - 192.0.2.10@1700000060000
last: 192.0.2.11 2001:db8::1
