package ccdb

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"path"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Writable refuses a client that cannot upload. It must have one server: two cannot agree on what is stored.
func (c *Client) Writable() error {
	if len(c.sources) != 1 || c.sources[0].url == nil {
		return fmt.Errorf("uploads go to the URL of one server, which %q is not", c)
	}
	return nil
}

// Upload stores an object with a body of object.Size bytes, and returns it as the server has it.
//
// The object is stored once, however many replies are lost, because it has its id before it is sent.
// A caller that may repeat the call, as after a restart, sets object.ID from [NewID] and keeps it.
// An upload follows no redirect to another host.
func (c *Client) Upload(ctx context.Context, object Object, body io.ReaderAt) (*Object, error) {
	if err := cmp.Or(c.Writable(), object.Check()); err != nil {
		return nil, err
	}
	server, mayBeThere := c.sources[0], object.ID != ""
	failed := func(err error) error { return fmt.Errorf("uploading %s to %s: %w", object.Path, server.name, err) }
	size, sum, err := protocol.Checksum(io.NewSectionReader(body, 0, object.Size))
	if err == nil && size != object.Size {
		err = fmt.Errorf("%w: the body has %d bytes, not %d", ErrCorrupt, size, object.Size)
	}
	if err = cmp.Or(err, compareSums(sum, object.MD5)); err != nil {
		return nil, failed(err)
	}
	object.ID, object.MD5 = cmp.Or(object.ID, protocol.NewID()), sum
	return retry(ctx, c, func() (stored *Object, err error) {
		if mayBeThere {
			answer, err := c.lookupAt(ctx, server, Query{Path: object.Path, Time: object.From, ID: object.ID}, nil)
			if IsTransient(err) {
				return nil, failed(err)
			} else if err == nil {
				stored = &answer.Object
			}
		}
		if mayBeThere = true; stored == nil {
			stored, err = c.post(ctx, server, &object, body)
		}
		if err == nil {
			err = compareSums(cmp.Or(stored.MD5, sum), sum)
		}
		if err != nil {
			return nil, failed(err)
		}
		stored.Size, stored.Metadata = object.Size, object.Metadata
		return stored, nil
	})
}

func (c *Client) post(ctx context.Context, server *source, object *Object, body io.ReaderAt) (stored *Object, err error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_, _ = form.CreatePart(textproto.MIMEHeader{ // a buffer takes every write
		"Content-Disposition": {multipart.FileContentDisposition("send", cmp.Or(object.FileName, path.Base(object.Path)))},
		"Content-Type":        {cmp.Or(object.ContentType, "application/octet-stream")},
		"Content-Md5":         {object.MD5},
	})
	head := frame.Len()
	_ = form.Close()
	address := server.name + target(object.Path, []int64{object.From, object.Until}, object.ID, object.Metadata)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address,
		io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), io.NewSectionReader(body, 0, object.Size), bytes.NewReader(frame.Bytes()[head:])))
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(frame.Len()) + object.Size
	request.Header.Set("Content-Type", form.FormDataContentType())
	// A refusal then comes before the body, and is not lost in a reset connection.
	request.Header.Set("Expect", "100-continue")
	err = c.exchange(request, func(response *http.Response) error {
		if response.StatusCode != http.StatusCreated {
			return refusal(response)
		}
		described, err := objectOf(object.Path, response.Header)
		stored = &described
		return err
	})
	return stored, err
}

func refusal(response *http.Response) error {
	if to, err := response.Location(); isRedirect(response) && err == nil {
		return fmt.Errorf("it redirects to %s://%s; to write there, name that server", to.Scheme, to.Host)
	}
	return statusError(response)
}

// SetUntil moves the end of an object's validity.
func (c *Client) SetUntil(ctx context.Context, object *Object, until int64) error {
	if err := cmp.Or(c.Writable(), protocol.CheckPath(object.Path)); err != nil {
		return err
	}
	address := c.sources[0].name + target(object.Path, []int64{object.From, until}, object.ID, nil)
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, nil)
	if err != nil {
		return err
	}
	_, err = retry(ctx, c, func() (none struct{}, _ error) {
		return none, c.exchange(request, func(response *http.Response) error {
			if response.StatusCode == http.StatusNoContent || response.StatusCode == http.StatusNotModified {
				return nil
			}
			return refusal(response)
		})
	})
	if err != nil {
		return fmt.Errorf("ending object %s of %s in %s: %w", object.ID, object.Path, c, err)
	}
	return nil
}
