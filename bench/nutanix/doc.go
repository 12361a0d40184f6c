// Package nutanix measures what initialising a cluster costs a Prism Central that allows two VM reads a second.
package nutanix
