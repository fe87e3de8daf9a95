// Package compress turns TPC clusters into O2's columns of small numbers, and back.
//
// A cluster is stored either attached to a track, as its distance from where a Kalman filter
// expects it, or unattached, as a step from the previous cluster of its pad row. Results have the
// same bits at any number of threads and on any processor.
package compress
