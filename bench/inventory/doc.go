// Package inventory measures how the Inventory's own cost grows with the cluster, on the fake driver.
package inventory
