// Package vspheretest runs a simulated vCenter on loopback, for tests of code that uses package vsphere.
//
// [NewServer] wraps govmomi's simulator, with tags, the token service and a session manager. Each
// datacenter has a region tag and each cluster a zone tag. [Server.AddVM] and [Server.Add] make VMs
// in microseconds, and [Server.Faults] counts, delays or fails the requests of drivers.
// For all else, [Server.Client] is a govmomi client that neither faults nor counts touch.
//
// A Server is an [instancestest.LoginPlatform], so [instancestest.Run] takes it as it is.
package vspheretest
