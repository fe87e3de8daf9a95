package arrowio

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

// recording is what one node wrote to one output folder. Its timeframes share a numbering.
type recording struct {
	// timeframeFiles are in order.
	timeframeFiles []string
	provenance     map[string]string
	outputs        map[dpl.Descriptor][]savedFile
	// partial says that the user chose some of the files, and so only their timeframes.
	partial bool
}

// savedFile is what a file's footer says.
type savedFile struct {
	path                string
	descriptor          dpl.Descriptor
	cadence             port.Cadence
	node                string
	part, parts, serial int
	// schema is that of the part, without the column tf.
	schema   *arrow.Schema
	metadata map[string]string
}

// survey is what the footers of the input say.
type survey struct {
	recordings []*recording
	// problems are files that cannot be replayed, and notes are files that are not meant to be.
	problems []error
	notes    []string
}

var timeframesName = regexp.MustCompile(`^` + timeframesStem + `(?:-(.+))?-\d+\` + extension + `$`)

const maxParts = 1024

// surveyInputs takes output folders, or files in them.
func surveyInputs(paths []string) (*survey, error) {
	var dirs []string
	chosen := map[string][]string{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		dir := filepath.Clean(path)
		if !info.IsDir() {
			if dir = filepath.Dir(dir); filepath.Ext(dir) == tablesSuffix {
				dir = filepath.Dir(dir)
			}
			if chosen[dir] = append(chosen[dir], filepath.Clean(path)); len(chosen[dir]) > 1 {
				continue
			}
		}
		if slices.Contains(dirs, dir) {
			return nil, fmt.Errorf("%s is given twice; --loop repeats the input", dir)
		}
		dirs = append(dirs, dir)
	}
	s := &survey{}
	for _, dir := range dirs {
		if err := s.addFolder(dir, chosen[dir]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// addFolder takes all saved outputs of a folder, or only the chosen files with their other parts.
func (s *survey) addFolder(dir string, chosen []string) error {
	folder := outfile.Folder{Dir: dir}
	main, mainErr := folder.Glob("*" + extension)
	further, furtherErr := folder.Glob("*" + tablesSuffix + "/*" + extension)
	if err := cmp.Or(mainErr, furtherErr); err != nil {
		return err
	}
	byNode := map[string]*recording{}
	var files []savedFile
	for _, path := range slices.Concat(main, further) {
		if name := timeframesName.FindStringSubmatch(filepath.Base(path)); name != nil && filepath.Dir(path) == dir {
			if byNode[name[1]] == nil {
				byNode[name[1]] = &recording{outputs: map[dpl.Descriptor][]savedFile{}, provenance: provenanceOf(path)}
			}
			byNode[name[1]].timeframeFiles = append(byNode[name[1]].timeframeFiles, path)
			chosen = slices.DeleteFunc(chosen, func(c string) bool { return c == path })
			continue
		}
		switch file, err := readFooter(path); {
		case err == nil:
			files = append(files, file)
		case slices.Contains(chosen, path):
			return err
		case errors.Is(err, errForeign):
			s.notes = append(s.notes, err.Error())
		case len(chosen) == 0:
			s.problems = append(s.problems, err)
		}
	}
	files, err := withOtherParts(files, chosen)
	if err != nil {
		return err
	}
	if len(byNode) == 0 {
		return fmt.Errorf("%s has no %s*%s; give the folder that a run had as --output", dir, timeframesStem, extension)
	}
	for _, file := range files {
		if r := byNode[file.node]; r == nil || !r.sharesProvenance(file) {
			s.notes = append(s.notes, fmt.Sprintf("%s is not from the run that wrote the table of timeframes beside it, and is passed over", file.path))
		} else {
			r.outputs[file.descriptor], r.partial = append(r.outputs[file.descriptor], file), len(chosen) > 0
		}
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		if len(chosen) == 0 || byNode[node].partial {
			s.recordings = append(s.recordings, byNode[node])
		}
	}
	return nil
}

// withOtherParts returns the files that hold the same values as the chosen ones, or all if none is chosen.
func withOtherParts(files []savedFile, chosen []string) ([]savedFile, error) {
	if len(chosen) == 0 {
		return files, nil
	}
	values := func(f savedFile) string { return fmt.Sprint(f.descriptor, " ", f.node, " ", f.serial) }
	byPath, wanted, covered := map[string]savedFile{}, map[string]bool{}, map[string]bool{}
	for _, file := range files {
		byPath[file.path] = file
	}
	var kept []savedFile
	for _, path := range chosen {
		file, ok := byPath[path]
		if !ok {
			_, err := readFooter(path)
			return nil, cmp.Or(err, fmt.Errorf("%s: the name of a saved file must end in %s", path, extension))
		}
		kept, wanted[values(file)], covered[fmt.Sprint(values(file), " ", file.part)] = append(kept, file), true, true
	}
	for _, file := range files {
		if wanted[values(file)] && !covered[fmt.Sprint(values(file), " ", file.part)] {
			kept = append(kept, file)
		}
	}
	return kept, nil
}

// provenanceOf returns nothing for a file that does not open, which is reported when its rows are read.
func provenanceOf(path string) map[string]string {
	file, err := openFile(path)
	if err != nil {
		return nil
	}
	defer file.close()
	return file.Schema().Metadata().ToMap()
}

func (r *recording) sharesProvenance(file savedFile) bool {
	for key, value := range r.provenance {
		if own, ok := file.metadata[key]; ok && own != value {
			return false
		}
	}
	return true
}

var errForeign = errors.New("arrow-writer did not write this file, and it cannot be replayed")

func readFooter(path string) (savedFile, error) {
	file, err := openFile(path)
	if err != nil {
		return savedFile{}, err
	}
	defer file.close()
	schema := file.Schema()
	metadata := schema.Metadata().ToMap()
	if metadata[descriptorKey] == "" {
		return savedFile{}, fmt.Errorf("%s: %w", path, errForeign)
	}
	saved := savedFile{path: path, node: metadata[nodeKey], metadata: metadata}
	if cadence := port.Cadence(metadata[cadenceKey]); cadence == port.Sporadic || cadence == port.Summary {
		saved.cadence = cadence
	}
	saved.part, _ = strconv.Atoi(metadata[partKey])
	saved.parts, _ = strconv.Atoi(metadata[partsKey])
	saved.serial, _ = strconv.Atoi(metadata[serialKey])
	saved.descriptor, err = port.ParseDescriptor(metadata[descriptorKey])
	if err != nil || saved.descriptor.HasWildcard() || saved.part < 1 || saved.part > saved.parts || saved.parts > maxParts || saved.serial < 1 {
		return saved, fmt.Errorf("%s: the file is damaged: its metadata makes no sense", path)
	}
	if schema.NumFields() == 0 || schema.Field(0).Name != timeframeColumn || schema.Field(0).Type.ID() != arrow.UINT32 {
		return saved, fmt.Errorf("%s: its first column is not %s, of type uint32", path, timeframeColumn)
	}
	saved.schema = arrow.NewSchema(schema.Fields()[1:], new(schema.Metadata()))
	return saved, nil
}

// schemaOf returns the type that the files of one output in one recording have between them.
func schemaOf(files []savedFile) (*dpl.Schema, error) {
	first := files[0]
	parts, firstPaths := make([]*arrow.Schema, first.parts), make([]string, first.parts)
	seen := map[[2]int]string{}
	for _, file := range files {
		place, part := [2]int{file.part, file.serial}, file.part-1
		if other := seen[place]; other != "" {
			return nil, fmt.Errorf("%s and %s hold the same timeframes of %s; give the files that you want as --input", other, file.path, file.descriptor)
		}
		seen[place] = file.path
		if file.parts != first.parts {
			return nil, fmt.Errorf("%s and %s hold %s with different tables", first.path, file.path, file.descriptor)
		}
		if parts[part] == nil {
			parts[part], firstPaths[part] = file.schema, file.path
		} else if !parts[part].Equal(file.schema) {
			return nil, fmt.Errorf("%s and %s hold %s with different columns", firstPaths[part], file.path, file.descriptor)
		}
	}
	if missing := slices.Index(parts, nil); missing >= 0 {
		return nil, fmt.Errorf("%s holds one of the %d tables of %s, and no file has table %d; keep the folder *%s beside it",
			first.path, first.parts, first.descriptor, missing+1, tablesSuffix)
	}
	schema, err := port.SchemaFromArrow(parts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", first.path, err)
	}
	return schema, nil
}
