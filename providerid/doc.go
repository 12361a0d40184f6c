// Package providerid parses, formats and routes the providerIDs of Kubernetes Nodes.
//
// Cluster API matches a Machine to its Node by comparing providerIDs as exact strings, and a
// Node's can never change. So an [ID] keeps its bytes: [Parse] accepts every spelling in use,
// with empty segments or no scheme, and [ID.String] gives the same text back.
//
// To make an ID, or to take one apart, use the platform's type: [VSphere], [Nutanix], [PowerVS],
// [Harvester], [KubeVirt] or [Proxmox]. A cloud-controller-manager and a Cluster API provider that
// both do so cannot disagree on the spelling, and neither can emit an ID with a part missing.
//
// A [Router] tells whose an ID is, [NearMiss] explains why two IDs that look alike do not match,
// and [UUID.Swapped] converts between the two byte orders in which SMBIOS UUIDs are reported.
package providerid
