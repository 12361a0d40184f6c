// Package provision brings one VM to running, and takes it away again, for a machine controller.
//
// A platform's package, such as vsphereprovision or kubevirtprovision, turns a connection and that
// platform's spec into a [Provisioner]. This does no I/O, so make one in each reconcile. Then call
// [Provisioner.Ensure] until the machine is ready, or [Provisioner.Delete] until it is gone.
//
// Each call is one pass. It observes the platform, starts at most one slow step without waiting for
// it, and says when to look again. The conditions come from that pass alone, so none can outlive its
// cause. Nothing is remembered between passes but the providerID and Ref, which the caller stores and passes
// back: a controller can be killed at any moment, and its successor carries on.
//
// A VM is the machine's if it bears the [Machine]'s Owner or, unmarked, has its providerID. No other
// VM is ever changed, whatever its name.
//
// To add a platform, implement [Platform] and run the suite in package provisiontest.
package provision
