//go:build !amd64

package zs

import "github.com/driftline-dpl/driftline/devices/tpc/geometry"

// HasVector reports whether this processor runs the vector kernels.
func HasVector() bool { return false }

func denseBlockVector(source *blockBytes, table *linkColumns, columns, amplitudes *blockSamples, _ *byte) (size, n int, links uint32) {
	return denseBlock(source, table, columns, amplitudes)
}

func linkBlockVector(source *linkBytes, channels *[geometry.StreamChannels]uint16, columns, amplitudes *linkSamples, _ *byte) {
	linkBlock(source, channels, columns, amplitudes)
}

func unpackVector(amplitudes *rowSamples, source *rowBytes, n, bits int, _ *byte) {
	unpack(amplitudes[:n], source[:], bits)
}
