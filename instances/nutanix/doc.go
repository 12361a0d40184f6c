// Package nutanix is the [instances.Driver] for Nutanix Prism Central, of every generation.
//
// Make a [Config] by hand, or read the nutanix_config.json of Nutanix's own
// cloud-controller-manager with [LoadConfig], and pass it to [New].
//
// The driver speaks v4.0 to v4.3, negotiated for each API namespace, and v3 where there is no v4.
// It follows an upgrade or a rollback without a restart. It reads every shape of NIC whatever the
// API version, since the cluster under Prism Central decides the shape. A VM is looked for by every
// identity that it can bear, in v4 and v3, and only Prism's own "no such VM" counts as a miss.
//
// A Cluster API provider that has its own client needs only [NICs].
// Package nutanixtest is a Prism Central for tests.
package nutanix
