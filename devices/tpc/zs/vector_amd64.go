package zs

import "golang.org/x/sys/cpu"

//go:generate go run ./gen -out dense_amd64.s

// HasVector reports whether this processor runs the vector kernels.
func HasVector() bool {
	return cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT
}

// denseBlockVector is [denseBlock] in AVX2. It also prefetches as many bytes at ahead as it decodes.
//
//go:noescape
func denseBlockVector(source *blockBytes, table *linkColumns, columns, amplitudes *blockSamples, ahead *byte) (size, n int, links uint32)
