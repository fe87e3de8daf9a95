package calibration

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/internal/ccdb/spool"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

type putCommand struct {
	Connection connection   `embed:""`
	Path       string       `arg:"" help:"The object's path, such as TPC/Calib/PadGainFull."`
	File       string       `arg:"" help:"Its body."`
	From       ccdb.Instant `required:"" placeholder:"TIME" help:"The start of its validity: ms since 1970, 2024-11-06, 2024-11-06T12:30:00Z or now."`
	Until      ccdb.Instant `required:"" placeholder:"TIME" help:"The first time at which it is no longer valid, or forever."`
	Meta       pairs        `sep:"none" placeholder:"KEY=VALUE" help:"Its metadata. ObjectType is taken from a ROOT file unless it is given."`
}

func (c *putCommand) Run() error { return c.Connection.with(c.run) }

func (c *putCommand) run(ctx context.Context, client *ccdb.Client) error {
	metadata, err := c.Meta.metadata()
	info, statErr := os.Stat(c.File)
	if err := cmp.Or(client.Writable(), err, statErr); err != nil {
		return usage(err)
	}
	if !info.Mode().IsRegular() {
		return usage(fmt.Errorf("%s is not a regular file", c.File))
	}
	file, err := os.Open(c.File)
	if err != nil {
		return usage(err)
	}
	defer func() { _ = file.Close() }()
	class, err := classOf(file, info.Size())
	if err != nil {
		return fmt.Errorf("%s is not uploaded: %w", c.File, err)
	}
	if metadata[ccdb.KeyType] == "" && class != "" {
		metadata[ccdb.KeyType] = class
	}
	object := ccdb.Object{Path: cleanPath(c.Path), From: int64(c.From), Until: int64(c.Until), Size: info.Size(), FileName: filepath.Base(c.File), Metadata: metadata}
	stored, err := client.Upload(ctx, object, file)
	if err == nil {
		fmt.Println("Stored", describe(stored))
	}
	return err
}

// classOf returns the class of the object in a ROOT file, or nothing for a file of another kind.
// It refuses a file that is empty or damaged, which would hide the sound objects before it.
func classOf(file *os.File, size int64) (string, error) {
	if size == 0 {
		return "", fmt.Errorf("it is empty")
	}
	head := make([]byte, len(rootio.Magic)+1)
	if n, _ := file.ReadAt(head, 0); string(head[:n]) != rootio.Magic+"\x00" {
		return "", nil
	}
	root, err := rootio.Open(file, size)
	if err != nil {
		return "", err
	}
	key, _ := root.Key(payload.Key) // a file may have none
	return key.Class, root.Damage
}

type sendCommand struct {
	Connection connection `embed:""`
	Spool      string     `arg:"" type:"existingdir" help:"The spool, such as OUTPUT/ccdb-spool. All its objects go to this server, whichever they were meant for."`
}

func (c *sendCommand) Run() error { return c.Connection.with(c.run) }

func (c *sendCommand) run(ctx context.Context, client *ccdb.Client) error {
	if err := client.Writable(); err != nil {
		return usage(err)
	}
	folder, sent := &spool.Spool{Dir: c.Spool}, false
	err := folder.Send(ctx, client, func(*spool.Entry) bool { return true }, func(entry *spool.Entry) {
		sent = true
		fmt.Println("Stored", describe(&entry.Object))
	})
	if err == nil && !sent {
		fmt.Printf("%s holds no spooled object.\n", c.Spool)
	}
	return err
}
