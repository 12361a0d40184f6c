network:
  version: 2
  ethernets:
    primary:
      match:
        macaddress: 52:54:00:12:34:56
      set-name: eth0
      addresses: [192.0.2.10/24]
      routes:
        - to: default
          via: 192.0.2.1
      nameservers:
        addresses: [192.0.2.53]
