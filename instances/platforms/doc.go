// Package platforms opens any of providerkit's drivers by name, from the config file of the
// cloud-controller-manager that it replaces.
//
// A driver of your own joins through [Options.Openers], on equal terms.
//
// It links every platform's SDK. A provider for one platform should import that driver alone.
//
// The name "providerkit" takes a file that lists several platforms, or several endpoints of one:
//
//	version: 1
//	platforms:
//	  - provider: vsphere
//	    config: vsphere.conf            # relative to this file
//	  - provider: harvester
//	    config: harvester.kubeconfig
//	    nodeSelector: site in (lab)     # optional: a label selector over Nodes
//	    flags: [--management-network=default/vlan1]
package platforms
