apiVersion: v2
name: providerkit-ccm
description: A cloud-controller-manager for vSphere, Nutanix, PowerVS, Harvester, KubeVirt and Proxmox
# A release sets both.
version: 0.0.0
appVersion: latest
