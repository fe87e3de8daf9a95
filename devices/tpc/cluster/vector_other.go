//go:build !amd64

package cluster

// Other processors take the plain path, and never call these.

func scatterVector(*line, []uint16, []uint16, *factors) { panic(noVector) }
func denseCandidatesVector(*ring, *[3]*line)            { panic(noVector) }
func keepPeaksVector(*ring, *[7]*line)                  { panic(noVector) }
func voteVector(*ring, *[5]*line)                       { panic(noVector) }
func sumVector(*ring, *[5]*line, int)                   { panic(noVector) }
func measureVector(*ring)                               { panic(noVector) }
func eraseVector(*line, int)                            { panic(noVector) }

const noVector = "cluster: no vector kernels for this processor"
