//go:build !amd64

package cluster

// Other processors take the plain path, and never call these.

func scatterVector(*line, []uint16, []uint16, *factors) { panic(noVector) }
func searchDenseVector(*pipeline, int32, []spot) int    { panic(noVector) }
func findMaximaVector(*pipeline, []spot, []spot) int    { panic(noVector) }
func keepPeaksVector(*pipeline, []spot, []spot) int     { panic(noVector) }
func voteVector(*pipeline, []spot)                      { panic(noVector) }
func sumVector(*pipeline, []spot)                       { panic(noVector) }
func measureVector(*pipeline, []spot)                   { panic(noVector) }
func eraseVector(*line, int)                            { panic(noVector) }

const noVector = "cluster: no vector kernels for this processor"
