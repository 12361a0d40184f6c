// Package powervstest serves IAM, the resource controller and one PowerVS workspace on loopback.
//
// [NewServer] starts it. Point a driver at it with [Server.Config], a cloud-controller-manager with
// [Server.WriteConfig], or IBM's own SDK with [Server.URL]. It checks API keys, tokens and CRNs, and
// answers the calls that read VMs, DHCP servers and the workspace. A test changes VMs through the
// Server's methods, and injects failures through [Server.Faults].
package powervstest
