package zs

import (
	"golang.org/x/sys/cpu"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

//go:generate go run ./gen -out kernels_amd64.s

// HasVector reports whether this processor runs the vector kernels.
func HasVector() bool {
	return cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT
}

// Each kernel also prefetches about as many bytes at ahead as it decodes.

// denseBlockVector is [denseBlock] in AVX2.
//
//go:noescape
func denseBlockVector(source *blockBytes, table *linkColumns, columns, amplitudes *blockSamples, ahead *byte) (size, n int, links uint32)

// linkBlockVector is [linkBlock] in AVX2.
//
//go:noescape
func linkBlockVector(source *linkBytes, channels *[geometry.StreamChannels]uint16, columns, amplitudes *linkSamples, ahead *byte)

// unpackVector is [unpack] for n values.
//
//go:noescape
func unpackVector(amplitudes *rowSamples, source *rowBytes, n, bits int, ahead *byte)
