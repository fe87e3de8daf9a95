package calibration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

type getCommand struct {
	Connection connection   `embed:""`
	Path       string       `arg:"" help:"The object's path."`
	Time       ccdb.Instant `default:"now" placeholder:"TIME" help:"When it must be valid: ms since 1970, 2024-11-06, 2024-11-06T12:30:00Z or now, the default."`
	Filters    filters      `embed:""`
	Output     string       `required:"" short:"o" placeholder:"FILE" help:"The file to write, or - for standard output."`
	Overwrite  bool         `help:"Replace that file."`
}

func (c *getCommand) Run() error { return c.Connection.with(c.run) }

func (c *getCommand) run(ctx context.Context, client *ccdb.Client) error {
	query, err := c.Filters.query(c.Path, c.Time)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(c.Output); err == nil && c.Output != "-" {
		if !info.Mode().IsRegular() {
			return usage(fmt.Errorf("%s is not a regular file; name one, or - for standard output", c.Output))
		} else if !c.Overwrite {
			return usage(fmt.Errorf("%s exists; --overwrite replaces it", c.Output))
		}
	}
	answer, err := client.Lookup(ctx, query, nil)
	if err != nil {
		return err
	}
	// Nothing is handed over before the checksum has been compared.
	target := c.Output
	if target == "-" {
		target = filepath.Join(os.TempDir(), "ccdb-object")
	}
	file, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if c.Output == "-" {
		_ = os.Remove(file.Name()) // a closed pipe ends the process without a clean-up
	}
	if err := client.Save(ctx, answer, file.File); err != nil {
		return err
	}
	if c.Output == "-" {
		_, err := io.Copy(os.Stdout, file.File)
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	fmt.Printf("%s is %s\n", c.Output, describe(&answer.Object))
	return nil
}

type snapshotCommand struct {
	Connection connection   `embed:""`
	Paths      []string     `arg:"" name:"path" help:"The objects' paths, or patterns such as TPC/Calib/%."`
	Time       ccdb.Instant `required:"" placeholder:"TIME" help:"When they must be valid: ms since 1970, 2024-11-06, 2024-11-06T12:30:00Z or now."`
	Filters    filters      `embed:""`
	Output     string       `required:"" short:"o" placeholder:"DIR" help:"The snapshot folder."`
	Overwrite  bool         `help:"Replace other objects of these paths."`
}

func (c *snapshotCommand) Run() error { return c.Connection.with(c.run) }

// run copies all that it can, and then names what it could not.
func (c *snapshotCommand) run(ctx context.Context, client *ccdb.Client) (failures error) {
	for _, path := range c.Paths {
		query, err := c.Filters.query(path, c.Time)
		if err != nil {
			return err
		}
		paths, err := expand(ctx, client, query)
		for _, query.Path = range paths {
			if err = errors.Join(err, c.copy(ctx, client, query)); ccdb.IsTransient(err) {
				break
			}
		}
		if failures = errors.Join(failures, err); ccdb.IsTransient(err) || ctx.Err() != nil {
			break
		}
	}
	return failures
}

// expand returns the paths that the query's path or pattern stands for.
func expand(ctx context.Context, client *ccdb.Client, query ccdb.Query) (paths []string, err error) {
	if pattern, err := protocol.Pattern(query.Path); err != nil {
		return nil, err
	} else if pattern == nil {
		return []string{query.Path}, nil
	}
	listing, err := client.List(ctx, ccdb.ListQuery{Query: query, Latest: true})
	if err != nil {
		return nil, err
	}
	for _, object := range listing.Objects {
		paths = append(paths, object.Path)
	}
	if paths == nil {
		return nil, &ccdb.NotFoundError{Query: query, Server: client.String()}
	}
	return paths, nil
}

func (c *snapshotCommand) copy(ctx context.Context, client *ccdb.Client, query ccdb.Query) error {
	answer, err := client.Lookup(ctx, query, nil)
	if err != nil {
		return err
	}
	if err := client.Snapshot(ctx, answer, c.Output, c.Overwrite); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; --overwrite replaces it", err)
	} else if err != nil {
		return err
	}
	fmt.Println("Copied", describe(&answer.Object))
	return nil
}
