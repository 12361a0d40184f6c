network:
  renderer: NetworkManager
  ethernets:
    id0:
      match: {macaddress: "00:50:56:00:00:01"}
      set-name: eth0
      wakeonlan: true
      dhcp4: true
      dhcp-identifier: mac
      dhcp4-overrides: {use-domains: yes, use-ntp: false}
      link-local: []
      large-receive-offload: false
    eth1:
      addresses: [192.0.2.10/24]
      gateway4: 192.0.2.1
      routes:
      - {to: default, via: 192.0.2.1, table: 101}
      - {to: 203.0.113.7, via: 192.0.2.2}
      routing-policy:
      - {from: 192.0.2.10, table: 101, priority: 50}
    eth2:
      addresses: [198.51.100.10/24]
      gateway4: 198.51.100.1
    eth3: {}
    eth4: {}
  bonds:
    bond0:
      interfaces: [eth3, eth4]
      parameters: {mode: 4, lacp-rate: 1, mii-monitor-interval: 100ms, up-delay: 2s, gratuitous-arp: 5}
  bridges:
    br0:
      interfaces: [vx7]
      parameters: {forward-delay: 4s}
  tunnels:
    vx7: {mode: vxlan, id: 7, link: id0, mtu: 1400}
  dummy-devices:
    vip: {addresses: [10.0.0.1/32]}
