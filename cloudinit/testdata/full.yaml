version: 2
ethernets:
  eth0:
    match: {macaddress: "52:54:00:12:34:56"}
    set-name: eth0
    mtu: 1400
    addresses: [192.0.2.10/24, "2001:db8::10/64"]
    routes:
    - {to: 0.0.0.0/0, via: 192.0.2.1}
    - {to: "::/0", via: "2001:db8::1"}
    - {to: 198.51.100.0/24, via: 192.0.2.2, metric: 50}
    - {to: "2001:db8:5::/48", via: "2001:db8::2", metric: 60}
    nameservers: {addresses: [192.0.2.53, "2001:db8::53"], search: [example.com]}
  eth1:
    addresses: [203.0.113.10/25, "2001:db8:1::10/64"]
    routes:
    - {to: 0.0.0.0/0, via: 203.0.113.1, metric: 200}
    - {to: "::/0", via: "2001:db8:1::1", metric: 201}
    - {to: 10.9.0.0/16}
    - {to: "2001:db8:6::/48", via: "2001:db8:1::2"}
  eth2: {dhcp4: true, dhcp6: true, dhcp4-overrides: {route-metric: 300}}
  eth3: {}
  eth4: {}
  eth5: {}
bonds:
  bond0: {interfaces: [eth3, eth4], parameters: {mode: 802.3ad, lacp-rate: fast, mii-monitor-interval: 100, up-delay: 200, transmit-hash-policy: layer3+4}}
vlans:
  bond0.7: {id: 7, link: bond0, addresses: [10.7.0.2/24]}
bridges:
  br0: {interfaces: [eth5], addresses: [10.8.0.2/24], parameters: {stp: false, forward-delay: 0}}
