// Package order holds comparisons that package cmp lacks.
package order

// TrueFirst compares a and b so that true sorts before false.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
