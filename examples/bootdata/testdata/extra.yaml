#cloud-config
packages: [nfs-common]
runcmd:
  - crictl ps -o go-template --template '{{.Id}}'
