package calibration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/driftline-dpl/driftline/ccdb"
)

type listCommand struct {
	Connection connection    `embed:""`
	Path       string        `arg:"" optional:"" help:"A path, a folder, or a pattern such as TPC/%. By default the top folder."`
	Time       *ccdb.Instant `placeholder:"TIME" help:"Only objects that are valid then."`
	Filters    filters       `embed:""`
	Latest     bool          `help:"Only the newest object of each path."`
	Limit      uint32        `placeholder:"N" help:"At most this many objects."`
	JSON       bool          `help:"Print JSON, with times in ms since 1970."`
}

func (c *listCommand) Run() error { return c.Connection.with(c.run) }

func (c *listCommand) run(ctx context.Context, client *ccdb.Client) error {
	query, err := c.Filters.query(c.Path, ccdb.Instant(ccdb.AnyTime))
	if err != nil {
		return err
	}
	if c.Time != nil {
		query.Time = int64(*c.Time)
	}
	listing, err := client.List(ctx, ccdb.ListQuery{Query: query, Latest: c.Latest, Limit: int(c.Limit)})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return json.NewEncoder(os.Stdout).Encode(map[string]any{
			"objects": append([]ccdb.Object{}, listing.Objects...), "subfolders": append([]string{}, listing.Subfolders...),
		})
	case len(listing.Objects)+len(listing.Subfolders) == 0 && query.Path != "":
		return &ccdb.NotFoundError{Query: query, Server: client.String()}
	}
	return printListing(os.Stdout, listing)
}

func printListing(w io.Writer, listing *ccdb.Listing) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, folder := range listing.Subfolders {
		fmt.Fprintln(table, printable(folder+"/"))
	}
	if len(listing.Objects) > 0 {
		fmt.Fprintln(table, "PATH\tID\tFROM\tUNTIL\tCREATED\tBYTES\tMETADATA")
	}
	for _, o := range listing.Objects {
		var metadata []string
		for _, key := range slices.Sorted(maps.Keys(o.Metadata)) {
			metadata = append(metadata, key+"="+printable(o.Metadata[key]))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", printable(o.Path), o.ID, ccdb.Instant(o.From), ccdb.Instant(o.Until), ccdb.Instant(o.Created), o.Size, strings.Join(metadata, " "))
	}
	return table.Flush()
}

// printable quotes a server's text if it has spaces, or anything that a terminal would act on.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
