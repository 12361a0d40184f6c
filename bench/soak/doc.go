// Package soak holds the checks that are too long or too greedy for the usual run. `make soak` runs them.
package soak
