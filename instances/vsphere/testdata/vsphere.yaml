# Two vCenters, one with a Secret of its own.
global:
  user: CORP\ccm
  password: 0123
  port: 8443
  datacenters:
    - dc-a
    - dc-b
  soapRoundtripCount: 5
  thumbprint: ""
vcenter:
  vc1.invalid:
    server: vc1.invalid
    thumbprint: 00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF:00:11:22:33
  west:
    server: 2001:db8::2
    port: 443
    insecureFlag: true
    datacenters: [dc-c]
    ipFamily: [ipv6, ipv4]
    secretName: west
    secretNamespace: kube-system
labels:
  zone: k8s-zone
  region: k8s-region
nodes:
  internalNetworkSubnetCidr: 192.0.2.0/24,2001:db8::/64
  externalVmNetworkName: Public Net
  excludeInternalNetworkSubnetCidr: 192.0.2.1/32,192.0.2.2/32
loadBalancerClass:
  public:
    ipPoolName: pool
nsxt:
  host: nsx.invalid
