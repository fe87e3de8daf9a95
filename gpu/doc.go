// Package gpu runs kernels on AMD and NVIDIA GPUs. It loads libamdhip64 or the CUDA driver at run time,
// so one program without cgo serves nodes with either or with neither.
//
// A package declares its kernels as a [Program], and with the settings of a run as a [Stage]. [Open] gives
// a [Device], and [Device.Prepare] a [Module] that has passed the stage's self-test. Copies and launches
// are queued on a [Stream].
//
// Any goroutine may use a device; a stream is for one at a time. No call hangs on a stalled GPU: after
// [Config.Timeout] it returns a [StallError], as does every later one.
package gpu
