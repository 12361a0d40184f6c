// Package ccmapp is a complete cloud-controller-manager around your drivers.
//
// [NewCommand] gives upstream's own command, with all its flags, leader election, health checks and
// metrics. It adds flags for the options of package ccm, starts the load balancer and route
// controllers only if there is code for them, and logs the drivers out on SIGTERM. It refuses to
// start if it would drop a job of the controller that it replaces, and exits when its config is edited.
// Your part is a [Setup] function that reads your config file.
package ccmapp
