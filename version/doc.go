// Package version compares versions as vendors write them, and finds out what a server can do.
//
// [Parse] reads "8.0.3.0", "v4.0.b1" and "v1.31.2+rke2r1" alike. Prism Central went from years to
// 7.x, so it has a type of its own, [PrismCentral], which cannot be compared with a [Version] by mistake.
//
// A version number often does not tell what a server does, so ask it. A [Prober] remembers the
// answers and asks again after an upgrade, and [Negotiate] finds the highest API version that both
// sides speak. Neither takes an outage or a bad login for a "no".
//
// Declare what a feature needs as a [Requirement], and tell people what was found in a [Report].
package version
