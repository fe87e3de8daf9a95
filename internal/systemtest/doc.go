// Package systemtest checks the framework's guarantees with real processes. The test binary is
// also the program under test, so the race detector sees the supervisor and the devices too.
package systemtest
