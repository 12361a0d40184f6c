// Package ipam measures the pools on a real API server: the requests that a reservation makes,
// and the rate beside a writer that gets, changes and updates the pool for each one.
package ipam
