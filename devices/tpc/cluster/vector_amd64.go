package cluster

//go:generate go run ./gen -out kernels_amd64.s

// The AVX2 kernels. Each has the effect of the plain code that it names.

// scatterVector is [line.scatter], for at least eight samples.
//
//go:noescape
func scatterVector(l *line, columns, amplitudes []uint16, gain *factors)

// denseCandidatesVector is [ring.listedCandidates] for a line that has no list. It also clears the votes.
//
//go:noescape
func denseCandidatesVector(r *ring, lines *[3]*line)

// keepPeaksVector is [ring.keepPeaks], for at least one candidate.
//
//go:noescape
func keepPeaksVector(r *ring, lines *[7]*line)

// voteVector is [ring.vote].
//
//go:noescape
func voteVector(r *ring, lines *[5]*line)

// sumVector adds the [ring.moments] of at least one peak to the batch.
//
//go:noescape
func sumVector(r *ring, lines *[5]*line, bin int)

// measureVector is [measure] for the batch, which is not empty.
//
//go:noescape
func measureVector(r *ring)

// eraseVector clears the cells of a line.
//
//go:noescape
func eraseVector(l *line, width int)
