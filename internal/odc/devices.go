package odc

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
)

// selector says whether a request's path takes that of a device or a collection.
type selector func(path string) bool

func everything(string) bool { return true }

const maxPathBytes = 4096

func parsePath(pattern string) (selector, error) {
	if pattern == "" {
		return everything, nil
	}
	if len(pattern) > maxPathBytes {
		return nil, notSupported.errorf("a path is limited to %d bytes", maxPathBytes)
	}
	expression, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, notSupported.errorf("the path is no regular expression: %w", err)
	}
	return expression.MatchString, nil
}

// describe adds the selected devices and their collections. It reports whether that is all of them.
func describe(reply *odcpb.StateOutcome, view *farm.View, selects selector) (all bool) {
	status, all := view.Status(), true
	add := func(host, group, place string, state farm.State, devices []farm.Device, lost bool) {
		at, selected := path.Join("main", group, place), len(reply.Devices)
		for _, device := range devices {
			if own := path.Join(at, device.Name); selects(at) || selects(own) {
				reply.Devices = append(reply.Devices, &odcpb.StateOutcome_Device{
					Id: xxhash.Sum64String(host + own), State: string(device.State), Path: own, Host: host,
					Expendable: device.Expendable, Ignored: lost || device.Expendable && device.State != state,
				})
			} else {
				all = false
			}
		}
		if len(reply.Devices) > selected {
			reply.Collections = append(reply.Collections, &odcpb.StateOutcome_Collection{Id: xxhash.Sum64String(host + at), State: string(state), Path: at, Host: host})
		}
	}
	// A node without processes stands in for its devices.
	alone := func(state farm.State) []farm.Device { return []farm.Device{{Name: "agent", State: state}} }
	for _, node := range status.Nodes {
		if len(node.Devices) == 0 {
			node.Devices = alone(node.State)
		}
		if node.Place != "" {
			add(node.Name, node.Group, node.Place, node.State, node.Devices, false)
		}
	}
	for _, loss := range status.Losses {
		if _, back := view.Members[loss.Node]; !loss.Orderly && !back {
			add(loss.Node, loss.Group, loss.Place, farm.Error, alone(farm.Error), status.Error == "")
		}
	}
	return all
}

// aggregate is ERROR if one device is, the state of all if they agree, and else MIXED. Ignored ones do not count.
func aggregate(devices []*odcpb.StateOutcome_Device) (state farm.State) {
	for _, device := range slices.DeleteFunc(slices.Clone(devices), (*odcpb.StateOutcome_Device).GetIgnored) {
		switch own := farm.State(device.State); {
		case own == farm.Error:
			return farm.Error
		case state == "":
			state = own
		case state != own:
			state = farm.Mixed
		}
	}
	return cmp.Or(state, undefined)
}

func (c *call) requireFarm() error {
	if c.farm == nil {
		return invalidTransition.errorf("the partition has no farm: call Run, or Initialize and Activate")
	}
	return nil
}

// look describes the devices on a path, as they are now.
func (c *call) look(pattern string) (reply *odcpb.StateOutcome, all bool, err error) {
	selects, err := parsePath(pattern)
	if err != nil {
		return nil, false, err
	}
	view, err := c.farm.Look(c.ctx)
	if err != nil {
		return nil, false, err
	}
	c.view, reply = view, new(odcpb.StateOutcome)
	return reply, describe(reply, view, selects), nil
}

func (c *call) requireWholeFarm(pattern string) error {
	if err := c.requireFarm(); err != nil || pattern == "" {
		return err
	}
	_, all, err := c.look(pattern)
	if err == nil && !all {
		return notSupported.errorf("the path %.200q leaves out some devices, but a farm changes only as a whole", pattern)
	}
	return err
}

func (s *Service) getState(ctx context.Context, r *odcpb.Selection) *odcpb.StateOutcome {
	reply, all := new(odcpb.StateOutcome), true
	outcome, _ := s.handle(ctx, "GetState", r, func(c *call) error {
		if c.farm == nil {
			return c.requireSession()
		}
		seen, whole, err := c.look(r.Path)
		if err == nil {
			reply, all, c.remark = seen, whole, c.view.Error
		}
		return err
	})
	if !all {
		outcome.State = string(aggregate(reply.Devices))
	}
	if reply.Reply = outcome; !r.Detailed {
		reply.Devices, reply.Collections = nil, nil
	}
	return reply
}
