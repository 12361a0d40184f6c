// Package bench holds the benchmarks, and the tests that bound the number of platform requests.
// It is a module of its own, so that what it compares against stays out of the library's go.mod.
package bench
