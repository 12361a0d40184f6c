// Package nutanixtest is a Prism Central for tests. It speaks v3 and v4 over HTTPS on loopback.
//
// [NewServer] starts one in a line. A [Profile] chooses its generation, or a fault that real
// installations have shown, and [Server.Upgrade] changes that while it runs. [Server.AddVM] makes an
// ordinary VM and [Server.Add] one of any shape. [Server.Faults] fails or delays requests.
//
// Point a driver at it with [Server.Config], or a program with [Server.WriteConfig].
// It shares no wire type with the driver, so that one mistake cannot hide in both.
package nutanixtest
