package compress

import "golang.org/x/sys/cpu"

//go:generate go run ./gen -out steps_amd64.s

func init() {
	if cpu.X86.HasAVX2 {
		takeStepsVector = takeStepsAVX2
	}
}

//go:noescape
func takeStepsAVX2(places []uint16, first uint16, rowSteps, sectorSteps []uint8) (ok bool)
