package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Definition has all that decides a job's results, but for the input, and nothing else.
// Its keys are DEVICE.OPTION, or the names of flags. It has no secret, since manifests and messages show it.
type Definition map[string]string

var loginInURL = regexp.MustCompile(`//[^/@]*@`)

func withoutLogin(urls string) string {
	return port.HideSecrets(loginInURL.ReplaceAllString(urls, "//"))
}

// Define returns the definition of a plan that runs in the working folder.
func Define(plan *topology.Plan, version string) (Definition, error) {
	d := Definition{"version": version}
	if plan.HasConditions() {
		d["ccdb"], d["ccdb-not-after"] = withoutLogin(plan.Conditions.Base), fmt.Sprint(plan.Conditions.NotAfter)
		for path, base := range plan.Conditions.Remapped {
			d["ccdb-remap "+path] = withoutLogin(base)
		}
	}
	for i := range plan.Devices {
		if err := d.addDevice(&plan.Devices[i]); err != nil {
			return nil, fmt.Errorf("device %s: %w", plan.Devices[i].Name, err)
		}
	}
	maps.DeleteFunc(d, func(_, value string) bool { return value == "" })
	return d, nil
}

func (d Definition) addDevice(device *topology.Device) (err error) {
	prefix := device.Name + "."
	d[prefix+"type"], d[prefix+"on-error"] = device.Type.Name, device.OnError
	if device.Expendable {
		d[prefix+"sample"] = fmt.Sprintf("%g with seed %d", device.Sample, device.SampleSeed)
	}
	if d[prefix+"executable"], err = contentOf(device.Executable); err != nil || device.Type.Name == port.FetcherType {
		return err // what a fetcher does follows from the other devices
	}
	var inputs, outputs []string
	for _, input := range device.Inputs {
		inputs = append(inputs, string(input.Descriptor))
	}
	for _, output := range device.Outputs {
		outputs = append(outputs, string(output.Descriptor))
	}
	d[prefix+"inputs"], d[prefix+"outputs"] = words(inputs), words(outputs)
	for _, option := range device.Type.Options {
		if option.Effect == port.NoEffect {
			continue
		}
		texts := slices.Clone(device.Options[option.Name])
		if len(texts) == 0 && option.Default != "" {
			texts = []string{option.Default}
		}
		for i, text := range texts {
			if option.Secret {
				text = port.Hidden
			} else if option.Effect == port.ByContent {
				if text, err = contentOf(text); err != nil {
					return err
				}
			}
			texts[i] = port.HideSecrets(text)
		}
		if d[prefix+option.Name] = strings.Join(texts, ""); option.Repeated && len(texts) > 0 {
			d[prefix+option.Name] = fmt.Sprintf("%q", texts)
		}
	}
	return nil
}

func words(texts []string) string { return strings.Join(strings.Fields(strings.Join(texts, " ")), " ") }

// contentOf returns the checksum of a file, or of the files directly in a folder. Any other text stands for itself.
func contentOf(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return path, nil //nolint:nilerr // the device says what is wrong with it
	}
	if !info.IsDir() {
		file, err := checksumPath(context.Background(), path)
		return "sha256:" + file.SHA256, err
	}
	entries, err := os.ReadDir(path)
	all := sha256.New()
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		if info, statErr := os.Stat(name); statErr == nil && info.Mode().IsRegular() && entry.Name()[0] != '.' {
			file, readErr := checksumPath(context.Background(), name)
			fmt.Fprintln(all, file.SHA256, entry.Name())
			err = cmp.Or(err, readErr)
		}
	}
	return fmt.Sprintf("sha256:%x", all.Sum(nil)), err
}

// Check returns an error that lists how the definition differs from the pinned one, if it does.
func (d Definition) Check(pinned Definition) error {
	both := maps.Clone(d)
	maps.Copy(both, pinned)
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if d[key] != pinned[key] {
			differences = append(differences, fmt.Sprintf("%s was %.100s, and is now %.100s", key, cmp.Or(pinned[key], "not given"), cmp.Or(d[key], "not given")))
		}
	}
	const shown = 8
	if more := len(differences) - shown; more > 0 {
		differences = append(differences[:shown], fmt.Sprintf("and %d more", more))
	} else if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("the results would differ from those that the job began with:\n  %s", strings.Join(differences, "\n  "))
}
