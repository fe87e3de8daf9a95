package compress

import (
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/fusetest"
)

func TestArm64BuildHasNoFusedMultiplyAdd(t *testing.T) { fusetest.RequireNone(t, "filter.go") }
