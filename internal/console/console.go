// Package console shows a workflow in a browser: live over HTTP, or as a page that stands alone.
package console

import (
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Config is what a console shows.
type Config struct {
	Node  *supervisor.Node
	Plan  *topology.Plan
	Log   *logs.Hub
	Views []View
	// Controlled says that runs can be started.
	Controlled bool
	Version    string
}

// Console collects what a workflow's status does not keep.
type Console struct {
	Config
	watching sync.WaitGroup

	lock    sync.Mutex
	history []point
	drawn   []*drawing
}

// Watch starts to collect, until the workflow ends.
func Watch(config Config) *Console {
	c := &Console{Config: config}
	c.watching.Go(c.keepHistory)
	for _, view := range config.Views {
		c.follow(view)
	}
	return c
}

// The page's types in web/api.js mirror those below.

type graph struct {
	Name       string        `json:"name"`
	Version    string        `json:"version"`
	Controlled bool          `json:"controlled"`
	Devices    []graphDevice `json:"devices"`
	Edges      []graphEdge   `json:"edges"`
}

type graphDevice struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	Replicas   int    `json:"replicas"`
	Expendable bool   `json:"expendable"`
}

type graphEdge struct {
	From        int               `json:"from"`
	To          int               `json:"to"`
	Descriptors []port.Descriptor `json:"descriptors"`
}

func (c *Console) graph() graph {
	g := graph{Name: c.Plan.Name, Version: c.Version, Controlled: c.Controlled, Edges: []graphEdge{}}
	for i, d := range c.Plan.Devices {
		g.Devices = append(g.Devices, graphDevice{d.Name, d.Type.Name, d.Replicas, d.Expendable})
		first := len(g.Edges)
		for _, feed := range slices.Concat(d.Feeds...) {
			at := slices.IndexFunc(g.Edges[first:], func(e graphEdge) bool { return e.From == feed.Device })
			if at < 0 {
				at, g.Edges = len(g.Edges)-first, append(g.Edges, graphEdge{From: feed.Device, To: i})
			}
			edge := &g.Edges[first+at]
			edge.Descriptors = append(edge.Descriptors, c.Plan.Devices[feed.Device].Outputs[feed.Output].Descriptor)
		}
	}
	return g
}

type state struct {
	Status   *supervisor.Status `json:"status"`
	History  []point            `json:"history"`
	Timeline []supervisor.Span  `json:"timeline"`
	Views    []drawing          `json:"views"`
}

// state has the history after the given second.
func (c *Console) state(after float64) state {
	s := state{Status: c.Node.Status(), Timeline: recentTimeframes(c.Node.Timeline()), History: []point{}, Views: []drawing{}}
	c.lock.Lock()
	defer c.lock.Unlock()
	for _, p := range c.history {
		if p.Seconds > after {
			s.History = append(s.History, p)
		}
	}
	for _, d := range c.drawn {
		s.Views = append(s.Views, *d)
	}
	return s
}

// recentTimeframes keeps the calls since the source began the last few.
func recentTimeframes(spans []supervisor.Span) []supervisor.Span {
	const shown = 24
	read := 0
	for i, span := range slices.Backward(spans) {
		if span.Process == 0 {
			if read++; read == shown {
				return spans[i:]
			}
		}
	}
	return append([]supervisor.Span{}, spans...)
}

type details struct {
	Options    port.Values `json:"options"`
	Conditions []condition `json:"conditions"`
	Log        []logLine   `json:"log"`
}

type condition struct {
	Path string `json:"path"`
	// Object is the last one that was used, if any was.
	Object *port.Object `json:"object"`
}

type logLine struct {
	Level int    `json:"level"`
	Text  string `json:"text"`
}

// details describes a device or, for any other name, has the supervisor's log.
func (c *Console) details(name string) details {
	shown, sources := details{Options: port.Values{}, Conditions: []condition{}, Log: []logLine{}}, []string{name}
	if at := slices.IndexFunc(c.Plan.Devices, func(d topology.Device) bool { return d.Name == name }); at >= 0 {
		d := &c.Plan.Devices[at]
		shown.Options = d.EffectiveOptions()
		for replica := range d.Replicas {
			sources = append(sources, fmt.Sprint(name, ":", replica))
		}
		used := c.Node.Conditions()
		for _, declared := range d.Conditions() {
			entry := condition{Path: declared.Path}
			if object, found := used[declared.Path]; found {
				entry.Object = &object
			}
			shown.Conditions = append(shown.Conditions, entry)
		}
	}
	for _, entry := range c.Log.Recent(sources...) {
		shown.Log = append(shown.Log, logLine{int(entry.Level), entry.Text()})
	}
	return shown
}

// snapshot has the answer to each request that the page can make, by its path and unescaped arguments.
func (c *Console) snapshot() map[string]any {
	final := c.state(-1)
	answers := map[string]any{"graph": c.graph(), "state": final, "details name=": c.details("")}
	for _, d := range c.Plan.Devices {
		answers["details name="+d.Name] = c.details(d.Name)
	}
	for _, view := range final.Views {
		for _, choice := range view.Choices {
			answers["plots view="+view.Title+" choice="+choice] = c.plots(url.Values{"view": {view.Title}, "choice": {choice}})
		}
	}
	return answers
}
