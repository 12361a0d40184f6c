version: 1
platforms:
  - provider: vsphere
    config: east.conf
    flags: [--node-labels=site=east]
  - provider: vsphere
    config: west.conf
    nodeSelector: site in (west, lab)
