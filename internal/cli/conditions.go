package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/conditions"
	"github.com/driftline-dpl/driftline/internal/port"
)

// conditionFlags say where a workflow's conditions come from.
type conditionFlags struct {
	Base     string        `name:"ccdb" placeholder:"URL|DIR" help:"Conditions database, a list of them, or a snapshot folder. Without it no calibration is applied."`
	Remap    []string      `name:"ccdb-remap" sep:"none" placeholder:"PATH=URL|DIR" help:"Take one path from elsewhere."`
	NotAfter ccdb.Instant  `name:"ccdb-not-after" placeholder:"TIME" help:"Ignore objects created after this: ms since 1970, 2024-11-06 or 2024-11-06T12:30:00Z. A batch job's default is its start."`
	Recheck  time.Duration `name:"ccdb-recheck" help:"Data time after which a controlled run asks for newer objects. By default for each timeframe."`
	Cache    string        `name:"ccdb-cache" placeholder:"DIR" help:"Keep downloaded objects here, for all jobs that name it."`
	Cert     string        `name:"ccdb-cert" placeholder:"FILE" help:"Client certificate, as PEM."`
	Key      string        `name:"ccdb-key" placeholder:"FILE" help:"Its key, if that is in another file."`
	CA       string        `name:"ccdb-ca" placeholder:"FILE" help:"Authorities to trust besides the system's."`
}

// shared has the flags that a device which talks to a server may bind its options to, with their values.
func (f *conditionFlags) shared() map[string]string {
	return map[string]string{"ccdb-cert": f.Cert, "ccdb-key": f.Key, "ccdb-ca": f.CA}
}

func (f *conditionFlags) sources() (port.ConditionSources, error) {
	sources := port.ConditionSources{
		Base: f.Base, Remapped: map[string]string{}, NotAfter: int64(f.NotAfter), RecheckMs: f.Recheck.Milliseconds(),
		Cache: f.Cache, Certificate: f.Cert, Key: f.Key, Authorities: f.CA,
	}
	for _, text := range f.Remap {
		path, base, _ := strings.Cut(text, "=")
		if path, base = strings.Trim(path, " /"), strings.TrimSpace(base); path == "" || base == "" {
			return sources, fmt.Errorf("--ccdb-remap %.200q: this is not PATH=URL or PATH=DIR", text)
		}
		sources.Remapped[path] = base
	}
	if err := conditions.Check(&sources); err != nil {
		return sources, fmt.Errorf("--ccdb: %w", err)
	}
	return sources, nil
}
