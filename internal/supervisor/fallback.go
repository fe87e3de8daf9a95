package supervisor

import (
	"fmt"
	"maps"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
)

// fallsBack says whether a process has crashed in a step that it had announced, and if so changes its
// slot's options for good. SIGKILL is somebody's will, not a crash.
func (s *supervisor) fallsBack(p *process, exit proc.Exit) bool {
	option, value := p.fallback.Option, p.fallback.Value
	if option == "" || p.slot.fallbacks[option] != nil || p.dropped || s.report.Failure != nil || exit.Status.Signal() == unix.SIGKILL {
		return false
	}
	s.warn(p.slot, fmt.Sprintf("%s %s while configuring, and is started again with %s=%s", p.slot.name, exit, option, value))
	p.slot.fallbacks = merged(p.slot.fallbacks, port.Values{option: {value}})
	return true
}

func merged(values, overrides port.Values) port.Values {
	all := port.Values{}
	maps.Copy(all, values)
	maps.Copy(all, overrides)
	return all
}
