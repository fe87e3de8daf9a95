package topology

import (
	"fmt"
	"os"
	"path/filepath"
)

// The device that replays an output folder, and how the folders of further tables end.
const (
	replayerType  = "arrow-reader"
	replayerInput = "input"
	tablesSuffix  = ".tables"
)

// CheckOutput refuses an output folder that the workflow replays, since the run would replace its own input.
func (p *Plan) CheckOutput(dir string) error {
	output, err := os.Stat(dir)
	if err != nil {
		return nil //nolint:nilerr // a folder that is not there holds no input
	}
	for _, device := range p.Devices {
		if device.Type.Name != replayerType {
			continue
		}
		for _, input := range device.Options[replayerInput] {
			if folder, err := os.Stat(replayedFolder(input)); err == nil && os.SameFile(folder, output) {
				return fmt.Errorf("the results in %s would replace the input %s: choose another --output", dir, input)
			}
		}
	}
	return nil
}

// replayedFolder returns the output folder that an input is, or that it lies in.
func replayedFolder(input string) string {
	if info, err := os.Stat(input); err == nil && info.IsDir() {
		return input
	}
	dir := filepath.Dir(input)
	if filepath.Ext(dir) == tablesSuffix {
		return filepath.Dir(dir)
	}
	return dir
}
