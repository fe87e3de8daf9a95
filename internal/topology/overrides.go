package topology

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// overrides is what the command line says about options and settings.
type overrides struct {
	flags map[string]given
	keys  map[string]given
	// shared has those of the flags that need no taker.
	shared map[string]string
	// settings are for every device.
	settings map[string]given
	// byDevice has --pipeline and then --set, in the order given.
	byDevice map[string][]assignment
}

type assignment struct {
	name, value string
	at          place
}

func flagPlace(flag, value string) place {
	if quoted := strconv.Quote(value); value == "" || len(quoted) != len(value)+2 || strings.Contains(value, " ") {
		value = quoted
	}
	return place(fmt.Sprintf("--%s %.120s", flag, value))
}

// fields splits lists at a separator, and drops the spaces around each field and the empty ones.
func fields(lists []string, separator string) (all []string) {
	for field := range strings.SplitSeq(strings.Join(lists, separator), separator) {
		if field = strings.TrimSpace(field); field != "" {
			all = append(all, field)
		}
	}
	return all
}

func parseOverrides(request Request) (*overrides, error) {
	o := &overrides{flags: map[string]given{}, keys: map[string]given{}, settings: map[string]given{}, byDevice: map[string][]assignment{}}
	for flag, texts := range request.Flags {
		if len(texts) > 0 {
			o.flags[flag] = given{texts: texts, at: place("--" + flag)}
		}
	}
	o.shared = request.SharedFlags
	for flag, text := range o.shared {
		if text != "" {
			o.flags[flag] = given{texts: []string{text}, at: place("--" + flag)}
		}
	}
	if request.Threads != 0 {
		o.settings["threads"] = given{texts: []string{strconv.Itoa(request.Threads)}, at: "--threads"}
	}
	if request.Severity != "" {
		o.settings["severity"] = given{texts: []string{request.Severity}, at: "--severity"}
	}
	for _, pair := range fields(request.ConfigKeyValues, ";") {
		at := flagPlace("configKeyValues", pair)
		key, value, _ := strings.Cut(pair, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key == "" || value == "" {
			return nil, at.errorf("this is not KEY=VALUE")
		}
		o.keys[key] = given{texts: []string{value}, at: at}
	}
	for _, pair := range fields(request.Pipeline, ",") {
		at := flagPlace("pipeline", pair)
		device, replicas, ok := strings.Cut(pair, ":")
		if device = strings.TrimSpace(device); !ok {
			return nil, at.errorf("this is not DEVICE:N")
		}
		o.byDevice[device] = append(o.byDevice[device], assignment{"replicas", replicas, at})
	}
	for _, text := range request.Set {
		at := flagPlace("set", text)
		target, value, hasValue := strings.Cut(text, "=")
		device, name, hasName := strings.Cut(strings.TrimSpace(target), ".")
		if !hasValue || !hasName {
			return nil, at.errorf("this is not DEVICE.OPTION=VALUE")
		}
		o.byDevice[device] = append(o.byDevice[device], assignment{name, value, at})
	}
	return o, nil
}

// apply replaces what a device's file says, in the order of rising precedence.
func (o *overrides) apply(d *draft) error {
	maps.Copy(d.settings, o.settings)
	for _, option := range d.Type.Options {
		if g, ok := o.flags[option.Flag]; ok {
			d.options[option.Name] = g
		}
		if g, ok := o.keys[option.Key]; ok {
			if text := g.texts[0]; option.Repeated && text[0] == '[' && text[len(text)-1] == ']' {
				g.texts = fields([]string{text[1 : len(text)-1]}, ",")
			}
			d.options[option.Name] = g
		}
	}
	assigned := map[string][]string{}
	for _, a := range o.byDevice[d.Name] {
		declared, givens := d.Type.Options, d.options
		if slices.Contains(settingNames, a.name) {
			declared, givens = settingOptions, d.settings
		}
		i := slices.IndexFunc(declared, func(option port.Option) bool { return option.Name == a.name })
		if byKey := slices.IndexFunc(declared, func(option port.Option) bool { return strings.HasSuffix("."+option.Key, "."+a.name) }); i < 0 && byKey >= 0 && a.name != "" {
			return a.at.errorf("device %s calls this option %s", d.Name, declared[byKey].Name)
		} else if i < 0 {
			return a.at.errorf("device %s has no option or setting %.80q%s", d.Name, a.name,
				suggest.Hint(a.name, slices.Concat(optionNames(declared), settingNames)))
		}
		if !declared[i].Repeated {
			assigned[a.name] = nil
		}
		assigned[a.name] = append(assigned[a.name], a.value)
		givens[a.name] = given{texts: assigned[a.name], at: a.at}
	}
	return nil
}

// checkDevices refuses assignments to devices that are not there. Until all are added,
// those for savers and fetchers pass.
func (o *overrides) checkDevices(devices map[string]*draft, allAdded bool) error {
	for _, name := range slices.Sorted(maps.Keys(o.byDevice)) {
		if devices[name] == nil && (allAdded || !strings.HasPrefix(name, saverPrefix) && !strings.HasPrefix(name, port.FetcherType)) {
			return o.byDevice[name][0].at.errorf("the workflow has no device %.80q%s", name, suggest.Hint(name, slices.Collect(maps.Keys(devices))))
		}
	}
	return nil
}

// checkTaken refuses flags and keys that no device takes.
func (o *overrides) checkTaken(devices []*draft) error {
	flags, keys := map[string]bool{}, map[string]bool{}
	for _, d := range devices {
		for _, option := range d.Type.Options {
			flags[option.Flag], keys[option.Key] = true, true
		}
	}
	delete(keys, "")
	for _, flag := range slices.Sorted(maps.Keys(o.flags)) {
		if !flags[flag] && o.shared[flag] == "" {
			return o.flags[flag].at.errorf("no device of this workflow takes this flag")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(o.keys)) {
		if !keys[key] {
			return o.keys[key].at.errorf("no device of this workflow takes this key%s", suggest.Hint(key, slices.Collect(maps.Keys(keys))))
		}
	}
	return nil
}
