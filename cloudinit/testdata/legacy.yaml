network:
  version: 1
  config:
  - type: physical
    name: eth0
    mac_address: "52:54:00:ab:cd:ef"
    subnets:
    - type: static
      address: 192.0.2.10
      netmask: 255.255.255.0
      gateway: 192.0.2.1
      routes:
      - {network: 10.0.0.0, netmask: 255.0.0.0, gateway: 192.0.2.2}
  - type: physical
    name: eth1
    subnets:
    - type: dhcp
  - type: route
    destination: 198.51.100.0/24
    gateway: 192.0.2.3
  - type: nameserver
    address: 192.0.2.53
    search: [example.com]
