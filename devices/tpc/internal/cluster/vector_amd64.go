package cluster

//go:generate go run ./gen -out kernels_amd64.s

// The AVX2 kernels. Each has the effect of the plain code that it names.

// scatterVector writes eight samples or more to a dense line.
//
//go:noescape
func scatterVector(l *line, columns, amplitudes []uint16, gain *factors)

// searchDenseVector is [pipeline.searchListed] for a dense line, and clears its votes.
// It returns the number of candidates.
//
//go:noescape
func searchDenseVector(p *pipeline, start int32, candidates []spot) int

// findMaximaVector is [pipeline.findMaxima].
//
//go:noescape
func findMaximaVector(p *pipeline, samples, found []spot) int

// keepPeaksVector is [pipeline.keepPeaks], and returns the number of peaks.
//
//go:noescape
func keepPeaksVector(p *pipeline, candidates, peaks []spot) int

// voteVector is [pipeline.vote].
//
//go:noescape
func voteVector(p *pipeline, peaks []spot)

// sumVector puts the [pipeline.moments] of one peak or more into the batch.
//
//go:noescape
func sumVector(p *pipeline, peaks []spot)

// measureVector is [measure] for the same peaks.
//
//go:noescape
func measureVector(p *pipeline, peaks []spot)

// eraseVector clears the cells of a line.
//
//go:noescape
func eraseVector(l *line, width int)
