package tpc

import (
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/gpu"
)

// stages returns the kernels with their devices' default settings, for the command gpu.
func stages() []gpu.Stage {
	return []gpu.Stage{cluster.Stage(cluster.DefaultSettings()), compress.DecodeStage(compress.DecodeSettings{})}
}
