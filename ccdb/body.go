package ccdb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Read returns an object's body, which has been checked against its checksum.
func (c *Client) Read(ctx context.Context, answer *Answer) ([]byte, error) {
	var body bytes.Buffer
	err := c.Copy(ctx, answer, func() (io.Writer, error) {
		body.Reset()
		body.Grow(int(answer.Size) + bytes.MinRead)
		return &body, nil
	})
	if err != nil {
		return nil, err
	}
	return body.Bytes(), nil
}

// Save writes an object's checked body to a file, in place of what that holds. It takes constant memory.
func (c *Client) Save(ctx context.Context, answer *Answer, file *os.File) error {
	return c.Copy(ctx, answer, rewinder(file))
}

func rewinder(file *os.File) func() (io.Writer, error) {
	return func() (io.Writer, error) { return io.NewOffsetWriter(file, 0), file.Truncate(0) }
}

// Copy writes an object's body to the writer that restart returns, which is called before each attempt.
// What was written is of no use unless the error is nil.
func (c *Client) Copy(ctx context.Context, answer *Answer, restart func() (io.Writer, error)) error {
	if err := c.checkSize(answer.Size); err != nil {
		return answer.failed(err)
	}
	if answer.snapshot == nil && c.cache == nil {
		return c.download(ctx, answer, restart)
	}
	file, err := c.OpenBody(ctx, answer)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	to, err := restart()
	if err == nil {
		_, err = io.Copy(to, file)
	}
	return err
}

// OpenBody returns the checked file of an object in the cache or in a snapshot. For an object of a
// server, the client must have a cache.
func (c *Client) OpenBody(ctx context.Context, answer *Answer) (*os.File, error) {
	switch {
	case answer.snapshot != nil:
		file, err := openChecked(answer.snapshot.path, answer.MD5)
		if err != nil {
			return nil, answer.failed(err)
		}
		return file, nil
	case c.cache == nil:
		return nil, errors.New("the CCDB client has no cache")
	}
	return c.cache.open(ctx, c, answer)
}

func (a *Answer) failed(err error) error {
	return fmt.Errorf("object %s of %s in %s: %w", a.ID, a.Path, a.Server, err)
}

func (c *Client) checkSize(size int64) error {
	if size > c.config.MaxBytes {
		return fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, c.config.MaxBytes)
	}
	return nil
}

// download tries the replicas that the lookup named, and then the client's servers.
func (c *Client) download(ctx context.Context, answer *Answer, restart func() (io.Writer, error)) error {
	addresses := slices.Clone(answer.replicas)
	if len(addresses) == 0 {
		addresses = append(addresses, answer.Server+answer.query.target()+"?HTTPOnly=true")
	}
	for _, source := range c.inOrder() {
		if source.url != nil {
			addresses = append(addresses, source.name+"/download/"+answer.ID)
		}
	}
	_, err := retry(ctx, c, func() (none struct{}, _ error) {
		var failed failures
		for i, address := range addresses {
			if slices.Index(addresses, address) < i {
				continue
			}
			err := c.fetch(ctx, http.MethodGet, address, answer.query.header(), func(response *http.Response) error {
				return c.receive(response, answer, restart)
			})
			if err == nil {
				return none, nil
			}
			if errors.Is(err, ErrTooLarge) || errors.As(err, new(*os.PathError)) {
				return none, answer.failed(err)
			}
			failed = append(failed, fmt.Errorf("%s: %w", address, err))
		}
		return none, answer.failed(failed)
	})
	return err
}

func (c *Client) receive(response *http.Response, answer *Answer, restart func() (io.Writer, error)) error {
	if response.StatusCode != http.StatusOK {
		return statusError(response)
	}
	if id, ok := protocol.ParseID(response.Header.Get("ETag")); ok && id != answer.ID {
		return fmt.Errorf("it now gives object %s", id)
	}
	if err := c.checkSize(response.ContentLength); err != nil {
		return err
	}
	to, err := restart()
	if err != nil {
		return err
	}
	size, sum, err := protocol.Checksum(io.TeeReader(io.LimitReader(response.Body, c.config.MaxBytes+1), to))
	if err != nil {
		return err
	}
	if err := c.checkSize(size); err != nil {
		return err
	}
	stated, _ := checksumOf(response.Header) // it counts only if the lookup gave none
	return compareSums(sum, cmp.Or(answer.MD5, stated))
}

func compareSums(got, want string) error {
	if want != "" && got != want {
		return fmt.Errorf("%w: the body's MD5 is %s, but should be %s", ErrCorrupt, got, want)
	}
	return nil
}

// openChecked opens a file if it has that checksum.
func openChecked(path, want string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	_, sum, err := protocol.Checksum(io.NewSectionReader(file, 0, 1<<62))
	if err == nil {
		err = compareSums(sum, want)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
