package slurm

import "context"

// Active reports whether any job of that name waits or runs.
func Active(ctx context.Context, name string) (bool, error) {
	printed, err := call(ctx, "", "squeue", "--noheader", "--all", "--name="+name, "--format=%i")
	return printed != "", err
}
