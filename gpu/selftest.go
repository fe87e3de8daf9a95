package gpu

import (
	"context"
	"fmt"
)

// selfTestSeed is fixed, so that a failure can be repeated.
const selfTestSeed = 1

// SelfTest compares the module's bits with the CPU's on the stage's quick trial.
func (m *Module) SelfTest(ctx context.Context, stage Stage) error {
	trial, err := stage.NewTrial(ctx, Quick, selfTestSeed)
	if err == nil {
		err = m.try(ctx, trial)
	}
	if err != nil {
		return fmt.Errorf("%s fails its self-test on %v: %w", stage.Program.Name(), m.Device.Info, err)
	}
	return nil
}

func (m *Module) try(ctx context.Context, trial *Trial) error {
	attempt, err := trial.OnGPU(m)
	if err != nil {
		return err
	}
	if attempt.Close != nil {
		defer attempt.Close()
	}
	if err := attempt.Run(ctx); err != nil {
		return err
	}
	return attempt.Check()
}
