package topology

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Farm is the content of a farm file.
type Farm struct {
	Name string
	// Dir is the file's folder, at which its relative paths start.
	Dir string `json:"-"`
	// Groups are in the order in which data flow, and runs stop.
	Groups []Group
}

// Group is a set of like nodes.
type Group struct {
	Name string
	// Count is the number of its places, and Minimum how many must be filled.
	Count, Minimum int
	// Join says that a node may enter a run that has begun.
	Join      bool
	Workflows []string
	// Flags are those of the command run, and Async those of a node's batch worker.
	Flags, Async []Flag
	// Memory is the size of each node's pool, or 0 for the default.
	Memory int64
	// GPUs is their number on each node. NUMA, unless empty, has the NUMA node of each.
	GPUs int
	NUMA []int
	// Slurm has options for sbatch, as NAME or NAME=VALUE.
	Slurm []string

	at place
}

// Flag is a flag of a command, without its dashes, and one value.
type Flag struct {
	Name, Value string
	at          place
}

// Limits of a farm. Names are short, since files are named after farm and group together.
const (
	maxGroups = 64
	maxNodes  = 2048
	maxGPUs   = 64
)

var (
	farmName  = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,23}$`)
	flagName  = regexp.MustCompile(`^[A-Za-z][\w-]*$`)
	farmKeys  = []string{"name", "groups", "flags", "slurm"}
	groupKeys = []string{"name", "count", "minimum", "join", "workflow", "flags", "async", "memory", "gpus", "numa", "slurm"}
	// ownFlags are those that the farm gives.
	ownFlags = []string{"controlled", "session", "report", "farm", "node", "nats", "nats-creds", "nats-ca", "nats-cert", "nats-key"}
)

// CheckFarmName refuses what cannot be the name of a farm or a group.
func CheckFarmName(name string) error {
	if !farmName.MatchString(name) {
		return fmt.Errorf("%.80q is no name for a farm or group: use up to 24 letters, digits, - and _, starting with a letter or digit", name)
	}
	return nil
}

// LoadFarm reads a farm file. Its error starts with the file and line at fault.
func LoadFarm(file string) (*Farm, error) {
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	return parseFarm(file, text)
}

func parseFarm(file, text string) (*Farm, error) {
	root, err := parseFile(file, "farm", text)
	if err != nil {
		return nil, err
	}
	if root.kind != mapping {
		return nil, root.at.errorf("a farm is a mapping with the keys name and groups, not %s", root.kind)
	}
	farm := new(Farm)
	if farm.Dir, err = filepath.Abs(filepath.Dir(file)); err != nil {
		return nil, err
	}
	var shared Group
	for _, e := range root.entries {
		switch e.key {
		case "name":
			farm.Name, err = e.farmName()
		case "groups":
			farm.Groups, err = parseGroups(e)
		case "flags", "slurm":
			err = shared.parseEntry(e)
		case "devices":
			err = e.at.errorf("this is a workflow, not a farm: name it under workflow in a group of a farm file")
		default:
			err = e.at.errorf("unknown key %q%s", e.key, suggest.Hint(e.key, farmKeys))
		}
		if err != nil {
			return nil, err
		}
	}
	if farm.Name == "" {
		if farm.Name = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)); !farmName.MatchString(farm.Name) {
			return nil, root.at.errorf("give the farm a name, since that of its file will not do: %w", CheckFarmName(farm.Name))
		}
	}
	if len(farm.Groups) == 0 {
		return nil, root.at.errorf("the farm has no groups")
	}
	for i := range farm.Groups {
		farm.Groups[i].inherit(&shared)
	}
	return farm, farm.checkPlaceholders()
}

// inherit adds the farm's flags, but for those that the group gives itself, and its options for Slurm.
func (g *Group) inherit(shared *Group) {
	own := map[string]bool{}
	for _, flag := range g.Flags {
		own[flag.Name] = true
	}
	g.Flags = append(slices.DeleteFunc(slices.Clone(shared.Flags), func(flag Flag) bool { return own[flag.Name] }), g.Flags...)
	g.Slurm = slices.Concat(shared.Slurm, g.Slurm)
}

func parseGroups(e entry) (groups []Group, err error) {
	if err := e.expect(list); err != nil {
		return nil, err
	}
	if len(e.value.items) > maxGroups {
		return nil, e.at.errorf("there are more groups than the limit of %d", maxGroups)
	}
	nodes := 0
	for _, item := range e.value.items {
		group, err := parseGroup(item)
		if err != nil {
			return nil, err
		}
		if first := slices.IndexFunc(groups, func(g Group) bool { return g.Name == group.Name }); first >= 0 {
			return nil, group.at.errorf("there is already a group %s, at %s", group.Name, groups[first].at)
		}
		if nodes += group.Count; nodes > maxNodes {
			return nil, group.at.errorf("with group %s there are more nodes than the limit of %d", group.Name, maxNodes)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func parseGroup(item *node) (Group, error) {
	g := Group{at: item.at, Count: 1, Minimum: -1}
	if item.kind != mapping {
		return g, item.at.errorf("a group is a mapping such as {name: processing, count: 4, workflow: tpc-sync}, not %s", item.kind)
	}
	for _, e := range item.entries {
		if err := g.parseEntry(e); err != nil {
			return g, err
		}
	}
	if g.Minimum < 0 {
		g.Minimum = g.Count
	}
	switch g.GPUs = cmp.Or(g.GPUs, len(g.NUMA)); {
	case g.Name == "":
		return g, g.at.errorf("this group has no name")
	case len(g.Workflows) == 0:
		return g, g.at.errorf("group %s has no workflow", g.Name)
	case g.Minimum > g.Count:
		return g, g.at.errorf("group %s has a minimum of %d, but a count of only %d", g.Name, g.Minimum, g.Count)
	case g.NUMA != nil && len(g.NUMA) != g.GPUs:
		return g, g.at.errorf("group %s has %d GPUs, but numa places %d", g.Name, g.GPUs, len(g.NUMA))
	}
	return g, nil
}

func (g *Group) parseEntry(e entry) (err error) {
	switch e.key {
	case "name":
		g.at = e.at
		g.Name, err = e.farmName()
	case "count":
		g.Count, err = e.number(1, maxNodes)
	case "minimum":
		g.Minimum, err = e.number(0, maxNodes)
	case "gpus":
		g.GPUs, err = e.number(0, maxGPUs)
	case "join":
		g.Join, err = e.truth()
	case "workflow":
		var workflows given
		workflows, err = e.given()
		g.Workflows = workflows.texts
	case "flags":
		g.Flags, err = e.flags(append([]string{"memory"}, ownFlags...))
	case "async":
		g.Async, err = e.flags(ownFlags)
	case "memory":
		g.Memory, err = e.size()
	case "numa":
		g.NUMA, err = e.numaOfGPUs()
	case "slurm":
		g.Slurm, err = e.slurmOptions()
	default:
		err = e.at.errorf("unknown key %q (flags of the command run go under flags)%s", e.key, suggest.Hint(e.key, groupKeys))
	}
	return err
}

// parse gives the entry's single value to a function, whose error it places.
func (e entry) parse(take func(text string) error) error {
	text, err := e.text()
	if err != nil {
		return err
	}
	if err := take(text); err != nil {
		return e.at.errorf("%s: %w", e.key, err)
	}
	return nil
}

func (e entry) farmName() (string, error) {
	return strings.TrimSpace(e.value.text), e.parse(CheckFarmName)
}

func (e entry) number(least, most int) (n int, err error) {
	err = e.parse(func(text string) (err error) {
		if n, err = strconv.Atoi(text); err != nil || n < least || n > most {
			return fmt.Errorf("%.60q is not a whole number from %d to %d", text, least, most)
		}
		return nil
	})
	return n, err
}

func (e entry) truth() (truth bool, err error) {
	err = e.parse(func(text string) error {
		var known bool
		if truth, known = truths[strings.ToLower(text)]; !known {
			return fmt.Errorf("%.60q is neither true nor false", text)
		}
		return nil
	})
	return truth, err
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (e entry) size() (int64, error) {
	var size bytesize.Size
	err := e.parse(func(text string) error { return size.UnmarshalText([]byte(text)) })
	return int64(size), err
}

func (e entry) flags(reserved []string) (flags []Flag, err error) {
	if err := e.expect(mapping); err != nil {
		return nil, err
	}
	for _, flag := range e.value.entries {
		name := strings.TrimPrefix(flag.key, "--")
		values, err := flag.given()
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w; put text that starts with { or [ in quotes", err)
		case !flagName.MatchString(name):
			return nil, flag.at.errorf("%.80q is not the name of a flag", flag.key)
		case name == "memory" && slices.Contains(reserved, name):
			return nil, flag.at.errorf("memory is a key of the group; put it beside the group's name")
		case slices.Contains(reserved, name):
			return nil, flag.at.errorf("the farm itself gives each node --%s", name)
		}
		for _, value := range values.texts {
			flags = append(flags, Flag{name, value, flag.at})
		}
	}
	return flags, nil
}

// numaOfGPUs reads a mapping from NUMA nodes to their GPUs.
func (e entry) numaOfGPUs() (numa []int, err error) {
	if e.value.kind != mapping {
		return nil, e.at.errorf("numa takes a mapping from NUMA nodes to their GPUs, such as {0: 0-3, 1: 4-7}")
	}
	for _, domain := range e.value.entries {
		number, err := strconv.Atoi(domain.key)
		if err != nil || number < 0 || number >= maxNUMANodes {
			return nil, domain.at.errorf("%.60q is not the number of a NUMA node", domain.key)
		}
		lists, err := domain.given()
		var gpus CPUSet
		if errors.Join(err, gpus.UnmarshalText([]byte(strings.Join(lists.texts, ",")))) != nil || slices.Max(gpus) >= maxGPUs {
			return nil, domain.at.errorf("NUMA node %d takes a list of GPUs below %d, such as 0-3", number, maxGPUs)
		}
		for _, gpu := range gpus {
			for len(numa) <= gpu {
				numa = append(numa, -1)
			}
			if numa[gpu] >= 0 {
				return nil, domain.at.errorf("GPU %d is already in NUMA node %d", gpu, numa[gpu])
			}
			numa[gpu] = number
		}
	}
	if gpu := slices.Index(numa, -1); gpu >= 0 {
		return nil, e.at.errorf("GPU %d is in no NUMA node; they are numbered from 0", gpu)
	}
	return numa, nil
}

// slurmOptions reads a mapping in which an option without a value is empty or true.
func (e entry) slurmOptions() (options []string, err error) {
	if err := e.expect(mapping); err != nil {
		return nil, err
	}
	for _, option := range e.value.entries {
		text := strings.TrimPrefix(option.key, "--")
		if text == "array" || text == "nodes" {
			return nil, option.at.errorf("the group's count gives Slurm its --%s", text)
		}
		if option.value.kind != nothing && !strings.EqualFold(option.value.text, "true") {
			if err := option.expect(scalar); err != nil {
				return nil, err
			}
			text += "=" + option.value.text
		}
		if _, err := slurm.Directive(text); err != nil {
			return nil, option.at.errorf("%w", err)
		}
		options = append(options, text)
	}
	return options, nil
}
