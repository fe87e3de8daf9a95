//go:build !amd64

package zs

// HasVector reports whether this processor runs the vector kernels.
func HasVector() bool { return false }

func denseBlockVector(source *blockBytes, table *linkColumns, columns, amplitudes *blockSamples, _ *byte) (size, n int, links uint32) {
	return denseBlock(source, table, columns, amplitudes)
}
